import { Failure } from "../../model/failure.js";
import type { Vigil } from "../topics/vigil.js";
import type { Feed } from "./feed.js";

/** A row that has been open for longer was left by a process that died, and stays for a whole grace. */
const ABANDONED_MS = 1000;

/** Notes the changes that wait for the feed now, and gives the wait until they are published. That is false if the vigil ends. */
export async function owedBy(feed: Feed, vigil: Vigil): Promise<() => Promise<boolean>> {
  const { rows, name } = feed;
  const what = `the feed ${name}`;
  const askedAtMs = vigil.clock.nowMs();
  const startedMs = vigil.clock.elapsedMs();
  const noted = await vigil.until(what, async () => {
    let latestMs = askedAtMs;
    for await (const page of rows.all()) {
      if (page instanceof Failure) return page;
      for (const { content, writtenAtMs } of page) {
        latestMs = Math.max(latestMs, writtenAtMs);
        if (content instanceof Failure || !content.open || writtenAtMs > askedAtMs) continue;
        if (askedAtMs + vigil.clock.elapsedMs() - startedMs < writtenAtMs + ABANDONED_MS) return false;
        // Nothing shows when an open row has been published, so its keys are listed again in one that is closed.
        const failure = await rows.replace([], rows.plan(content.keys, {}, askedAtMs));
        if (failure) return failure;
      }
    }
    return { latestMs };
  });
  const isPublished = async (latestMs: number): Promise<boolean | Failure> => {
    for await (const page of rows.all()) {
      if (page instanceof Failure) return page;
      const waits = page.some(({ content, writtenAtMs }) => writtenAtMs <= latestMs && !("open" in content));
      if (waits) return feed.report().blockedBy ?? false;
    }
    return true;
  };
  return async () => noted !== false && vigil.until(what, () => isPublished(noted.latestMs));
}
