import { SeededRandom } from "../../test/fakes/seeded-random.js";
import { checkHistory } from "./checker/check-history.js";
import type { History } from "./checker/history.js";
import { collectHistory } from "./collect.js";
import { type Configuration, Fleet } from "./fleet.js";
import { STORE } from "./load/line.js";
import { Load } from "./load/load.js";
import { sourceAt, SourceProducer } from "./load/source.js";
import { TRANSFER_FILES, Transfers } from "./load/transfers.js";
import { carryOut, nextSeed, planFaults, type Strike } from "./plan.js";
import type { Scenario } from "./scenarios.js";
import type { Backend } from "./servers/backend.js";
import { type KafkaCluster, startKafkaCluster, TOPICS } from "./servers/kafka-cluster.js";
import { TIMEOUT_MS } from "./timeouts.js";

export interface RunOptions {
  readonly seed: number;
  readonly faults: number;
  readonly cores?: number;
  /** By default all that the scenario has. */
  readonly kinds?: readonly string[];
  onStrike(strike: Strike): void;
}

export interface Run {
  readonly attempts: readonly Strike[];
  /** Undefined when the run could not be brought to its end. */
  readonly history: History | undefined;
  readonly problems: readonly string[];
  readonly logs: Fleet["logs"];
}

export async function runScenario(
  scenario: Scenario,
  { seed, faults, cores = 1, kinds, onStrike }: RunOptions,
): Promise<Run> {
  const [startingBackend, startingKafka] = [scenario.startBackend(), startKafkaCluster(scenario.brokers)];
  await Promise.allSettled([startingBackend, startingKafka]);
  await using backend = await startingBackend;
  await using kafka = await startingKafka;
  await using source = await SourceProducer.create(kafka.brokers);
  await using fleet = await Fleet.create(cores, (number) => configurationOf(number, backend, kafka));
  const offered = [...fleet.faults, ...backend.faults, ...kafka.faults];
  const unknown = kinds?.find((wanted) => !offered.some(({ kind }) => kind === wanted));
  if (unknown !== undefined) throw new Error(`This scenario has no fault named ${unknown}`);
  const chosen = offered.filter(({ kind }) => kinds?.includes(kind) ?? true);
  await fleet.start();

  const random = new SeededRandom(seed);
  const target = { backend, engineUrl: (preferred: number) => fleet.engineUrl(preferred) };
  await using load = new Load(target, scenario.loadShare, random);
  await using bank = new Transfers(target, new SeededRandom(nextSeed(random)));
  const attempts: Strike[] = [];
  const problems: string[] = [];
  let history: History | undefined;
  try {
    source.start();
    await load.untilAllSucceed();
    await carryOut(planFaults(chosen, faults, random), (strike) => {
      attempts.push(strike);
      onStrike(strike);
    });
    await load.untilAllSucceed();
    await Promise.all([load.stop(), bank.stop()]);
    await source.finish();
    history = await collectHistory(load.recorder.calls, bank.transfers, kafka.brokers, target);
    problems.push(...checkHistory(history).map(({ kind, key, detail }) => `${kind}: ${key}: ${detail}`));
  } catch (error) {
    problems.push(`the run did not finish: ${(error as Error).stack}`);
  }
  problems.push(
    ...load.recorder.surprises,
    ...bank.surprises,
    ...fleet.crashed.map((name) => `${name} exited by itself`),
  );
  return { attempts, history, problems, logs: fleet.logs };
}

function configurationOf(number: number, backend: Backend, { log }: KafkaCluster): Configuration {
  const { source, files } = sourceAt(number, backend);
  const config = {
    programs: "programs",
    sources: { clicks: source },
    stores: { [STORE]: { storage: backend.storage, log } },
    feeds: {
      latest: { from: `sink://${STORE}/${backend.pathOf("fed")}`, topic: TOPICS.feed, delay: "1s" },
    },
    outputs: { [TOPICS.output]: { topic: TOPICS.output } },
    limits: { request_timeout: `${TIMEOUT_MS}ms` },
  };
  return { config, files: { ...files, ...TRANSFER_FILES } };
}
