import { sleep } from "../model/environment.js";
import { Failure, invalid } from "../model/failure.js";
import { quote } from "../model/quote.js";
import { ProtoMessage } from "../model/wire/proto-message.js";
import { LOG_UNAVAILABLE } from "../service/health.js";
import type { Services } from "../service/services.js";
import { type Call, type Ending, unlessMalformed } from "./call.js";
import { HEALTH } from "./schema.js";

const WATCH_INTERVAL_MS = 250;
const MAX_REQUEST_BYTES = 1024;

type Serving = "SERVING" | "NOT_SERVING" | "SERVICE_UNKNOWN";

/** `Check` answers once. `Watch` answers again on each change, until its caller leaves or the drain closes admission. */
export function answerHealth(method: "Check" | "Watch", call: Call, services: Services): Promise<Ending> {
  return unlessMalformed(async () => {
    if (call.bytes.length > MAX_REQUEST_BYTES) return invalid("No service has a name that long.");
    const service = new ProtoMessage(call.bytes).text(1);
    for (let last: Serving | undefined; !call.caller.left;) {
      const status = await servingOf(service, services);
      if (method === "Check" && status === "SERVICE_UNKNOWN")
        return new Failure("NOT_FOUND", `There is no service ${quote(service)}.`);
      if (status !== last) call.send(HEALTH[method].responseSerialize({ status: (last = status) }));
      if (method === "Check") break;
      if (services.admission.closed) return new Failure("UNAVAILABLE", "This process is shutting down.");
      await sleep(services.environment.clock, WATCH_INTERVAL_MS);
    }
    return undefined;
  });
}

/** As in Sink, the process as a whole serves while a backend is down, since each operation says so for itself. */
async function servingOf(service: string, { admission, health, stores }: Services): Promise<Serving> {
  const [, part, name = ""] = /^sink\.(storage|kafka)\.(.+)$/.exec(service) ?? [];
  let serving: boolean | undefined;
  if (service === "" || service === "sink.v1.Sink") {
    serving = true;
  } else if (part === "kafka") {
    const log = stores.get(name)?.log;
    serving = log && log.ownFailure === undefined;
  } else if (part === "storage") {
    const states = await health.stores();
    // A Store's own check comes before its Log's.
    if (Object.hasOwn(states, name)) serving = states[name] === "ok" || states[name] === LOG_UNAVAILABLE;
  }
  if (serving === undefined) return "SERVICE_UNKNOWN";
  return serving && !admission.leaving ? "SERVING" : "NOT_SERVING";
}
