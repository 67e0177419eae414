import type { Config } from "../../config/schema.js";
import { sleep } from "../../model/environment.js";
import type { Services } from "../services.js";
import type { Core } from "./core.js";

/** How long clients get to take the last answers. */
const LAST_ANSWERS_MS = 2000;

/** Ports stay open to the end, so that health checks and inspection can watch the drain. */
export async function drain(
  { shutdown }: Config,
  services: Services,
  core: Core,
  closePorts: (graceMs: number) => Promise<unknown>,
): Promise<boolean> {
  const { admission } = services;
  const { clock, logger } = services.environment;
  const done = new AbortController();
  let step = "waiting out shutdown.delay";
  const steps = async (): Promise<true> => {
    admission.leaving = true;
    if (shutdown.delay > 0) await sleep(clock, shutdown.delay);
    step = "answering admitted requests";
    const answered = admission.close();
    const answeredWithin = (share: number): Promise<void> =>
      Promise.race([answered, sleep(clock, (shutdown.timeout - shutdown.delay) * share, done.signal)]);
    // A flush waits for the consumers, so they go on meanwhile; but a stuck one must leave them time to commit.
    await answeredWithin(1 / 2);
    step = "committing offsets and leaving the groups";
    await Promise.all([core.stopConsuming(), answeredWithin(1 / 4)]);
    step = "finishing admitted writes and closing the Stores";
    await core.close();
    step = "sending the last answers";
    await answeredWithin(1 / 20);
    await closePorts(Math.min(LAST_ANSWERS_MS, shutdown.timeout / 10));
    return true;
  };
  const drained = await Promise.race([steps(), sleep(clock, shutdown.timeout, done.signal)]);
  done.abort();
  if (drained) logger.info({}, "Stopped");
  else
    logger.error({ step, unanswered: admission.admitted }, "The drain did not end within shutdown.timeout");
  return drained === true;
}
