import { Failure } from "../../model/failure.js";
import type { EventEncoder } from "./feed-event.js";
import type { Change } from "../ports/store-port.js";
import type { ListedKey } from "./feed-rows.js";
import type { FeedSettings } from "./feed-settings.js";
import type { FeedView, Shown } from "./feed-view.js";

/** Decides, before a commit, which of its keys a feed must list. In doubt it lists the key. */
export class ChangeFilter {
  readonly #settings: FeedSettings;
  readonly #view: FeedView;
  /** Only where events take their key from the document's fields. */
  readonly #keyEncoder: EventEncoder | undefined;

  constructor(settings: FeedSettings, view: FeedView, encoder: EventEncoder | undefined) {
    this.#settings = settings;
    this.#view = view;
    this.#keyEncoder = encoder?.injectsKey ? encoder : undefined;
  }

  get needsBefore(): boolean {
    const { watch, projection } = this.#settings;
    return watch !== undefined || projection.where !== undefined || this.#keyEncoder !== undefined;
  }

  /** Fails, for now, only when it cannot learn a key that might otherwise never get its null. */
  async keysOf(commits: readonly Change[]): Promise<ListedKey[] | Failure> {
    // A commit that moves only marks is no change. So a feed that a source writes back does not echo for ever.
    const changes = commits.filter(({ before, after }) => !(before && after?.equals(before)));
    const segment = ({ address: { uri } }: Change): string => uri.slice(uri.lastIndexOf("/") + 1);
    if (!this.needsBefore) return changes.map(segment);
    const { watch, projection } = this.#settings;
    const both = changes.flatMap(({ address, before, after }) => [
      { address, document: before },
      { address, document: after },
    ]);
    const [watched, selected] = await Promise.all([
      this.#view.show(both, { where: projection.where, select: watch }),
      this.#keyEncoder && this.#view.show(both),
    ]);

    const keys: ListedKey[] = [];
    for (const [index, change] of changes.entries()) {
      const [before, after] = [selected?.[index * 2], selected?.[index * 2 + 1]];
      if (before instanceof Failure && before.retryable) return before;
      const [oldKey, newKey] = [this.#eventKey(change, before), this.#eventKey(change, after)];
      if (oldKey !== undefined && oldKey !== newKey) keys.push([segment(change), oldKey]);
      else if (oldKey !== newKey || this.#differs(watched[index * 2], watched[index * 2 + 1]))
        keys.push(segment(change));
    }
    return keys;
  }

  #differs(before: Shown, after: Shown): boolean {
    if (before instanceof Failure || after instanceof Failure) return true;
    if (!before || !after) return before !== after;
    return this.#settings.watch === undefined || !before.equals(after);
  }

  #eventKey({ address }: Change, shown: Shown): string | undefined {
    const key =
      shown && !(shown instanceof Failure) ? this.#keyEncoder?.eventKey(address.key, shown) : undefined;
    return key instanceof Failure ? undefined : key?.toString("base64");
  }
}
