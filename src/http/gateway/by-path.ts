import { asRetryable, Failure } from "../../model/failure.js";
import { parseCommandUri } from "../../service/native.js";
import type { Answer, RouteRequest } from "../message.js";
import type { Gateway } from "./gateway.js";

/** Passes a request on whole, to an engine of the Store that `path` names. One that only reads is never in doubt. */
export async function toEngineOfPath(
  request: RouteRequest,
  gateway: Gateway,
  path: string,
  effect: "reads" | "writes",
): Promise<Answer> {
  const place = parseCommandUri(path);
  const store = place instanceof Failure ? place : gateway.storeOf(place.store);
  if (store instanceof Failure) return store;
  const answer = await gateway.toEngine(store, path, gateway.callOf(request));
  const lost = answer instanceof Failure && answer.outcomeUnknown && effect === "reads";
  return lost ? asRetryable(answer) : answer;
}
