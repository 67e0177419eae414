import { Failure } from "../../model/failure.js";
import type { SourceJson } from "../../service/sources.js";
import { verdict, type WhyJson } from "../../service/why/findings.js";
import { parseSubject } from "../../service/why/why.js";
import type { Answer, RouteRequest } from "../message.js";
import type { Gateway } from "./gateway.js";
import { joinAnswers } from "./inspection.js";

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
    best.set(entry.name, { ...first, lag, trouble, process: undefined });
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
