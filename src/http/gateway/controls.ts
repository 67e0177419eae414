import { Failure, invalid, unavailable } from "../../model/failure.js";
import type { ProgramsJson } from "../../service/reloader.js";
import type { Services } from "../../service/services.js";
import type { SourceJson } from "../../service/sources.js";
import { verdict, type WhyJson } from "../../service/why/findings.js";
import { parseSubject } from "../../service/why/why.js";
import type { Answer, RouteRequest } from "../message.js";
import type { Gateway } from "./gateway.js";
import { entriesOf, joinAnswers } from "./inspection.js";
import { jsonOf } from "./peer.js";

/** Of several processes' states, the source's is the last in this list. Only a partition's holder knows its trouble. */
const SOURCE_STATES: readonly SourceJson["state"][] = ["running", "blocked", "stopped", "pausing", "paused"];

export async function sourcesAtGateway(request: RouteRequest, gateway: Gateway): Promise<Answer> {
  const joined = await joinAnswers(request, gateway);
  if (!("sources" in joined)) return joined;
  const best = new Map<string, SourceJson & { process: undefined }>();
  for (const entry of (joined.sources as SourceJson[]).filter(({ store }) => gateway.stores.has(store))) {
    const known = best.get(entry.name) ?? entry;
    const [first, second] =
      SOURCE_STATES.indexOf(entry.state) > SOURCE_STATES.indexOf(known.state)
        ? [entry, known]
        : [known, entry];
    const [lag, trouble] = [first.lag ?? second.lag, first.trouble ?? second.trouble];
    best.set(entry.name, {
      ...first,
      lag,
      trouble,
      rebuild: first.rebuild ?? second.rebuild,
      process: undefined,
    });
  }
  return { ...joined, sources: [...best.values()] };
}

export async function whyAtGateway(
  request: RouteRequest<unknown, { about: string }>,
  gateway: Gateway,
): Promise<Answer> {
  const subject = parseSubject(request.query.about);
  const joined = subject instanceof Failure ? subject : await joinAnswers(request, gateway, subject.store);
  if (!("findings" in joined)) return joined;
  const { uri, findings } = joined as WhyJson;
  return { ...joined, ...verdict(uri, findings) };
}

/**
 * Reloads every engine and worker, and the gateway last, since its new token may be one that they have yet to learn.
 * A front's parts are a stage of its own reload.
 */
export async function reloadAtGateway(
  request: RouteRequest,
  gateway: Gateway,
  { reloader }: Services,
): Promise<Answer> {
  const peers = gateway.parts ? [] : [...gateway.peers.values()];
  const changed: unknown[] = [];
  const faults: string[] = [];
  let isBroken = false;
  await Promise.all(
    peers.map(async (peer) => {
      const outcome = await peer.call(gateway.callOf(request));
      if (outcome.kind !== "answered") return faults.push(`${peer.name} gave no answer: ${outcome.reason}.`);
      const json = jsonOf(outcome.answer);
      if (outcome.answer.status === 200) return changed.push(...entriesOf({ peer, json }, "changed"));
      isBroken = true;
      return faults.push(`${peer.name}: ${String(json["detail"])}`);
    }),
  );
  const own = faults.length === 0 ? await reloader.reload() : undefined;
  if (own && !(own instanceof Failure)) return { changed: [...changed, ...own.changed] };
  if (own && peers.length === 0) return own;
  const tally = `${peers.length - faults.length} of ${peers.length} engines and workers were reloaded, and the gateway was not.`;
  const message = [tally, ...(own ? [own.message] : faults.sort())].join("\n");
  return own || isBroken ? invalid(message) : unavailable(message);
}

/** A front can refuse a reload before any part hears of it, so the gateway's own load is listed too. */
export async function programsAtGateway(
  request: RouteRequest,
  gateway: Gateway,
  { reloader }: Services,
): Promise<Answer> {
  const joined = await joinAnswers(request, gateway);
  if (!("loads" in joined)) return joined;
  return { ...joined, loads: [...reloader.report().loads, ...(joined as ProgramsJson).loads] };
}
