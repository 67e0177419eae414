import fc from "fast-check";
import { expect, test } from "vitest";
import { LinkedList } from "../../src/model/linked-list.js";

test("a linked list keeps the order of a Set, also when entries leave as it is walked", () => {
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.constantFrom("add", "add", "delete", "walk"), fc.nat(5)), { maxLength: 60 }),
      (steps) => {
        const entries = Array.from({ length: 6 }, (_, name) => ({ name }));
        const list = new LinkedList();
        const model = new Set();
        const names = (all) => Array.from(all, ({ name }) => name);
        for (const [step, name] of steps) {
          const entry = entries[name];
          if (step === "delete") expect(list.delete(entry)).toBe(model.delete(entry));
          else if (step === "walk") {
            for (const all of [list, model]) for (const each of all) if (each.name < name) all.delete(each);
          } else if (!model.has(entry)) for (const all of [list, model]) all.add(entry);
          expect([names(list), list.size, list.oldest?.name]).toEqual([
            names(model),
            model.size,
            names(model)[0],
          ]);
          expect(list.has(entry)).toBe(model.has(entry));
        }
      },
    ),
  );
});
