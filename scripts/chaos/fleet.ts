import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { SeededRandom } from "../../test/fakes/seeded-random.js";
import { freePort } from "../servers/ports.js";
import { type SluiceOptions, SluiceProcess } from "../servers/sluice.js";
import { waitFor } from "../servers/wait-for.js";
import { type Fault, whileFrozen } from "./fault.js";
import { STALL_MS, TIMEOUT_MS } from "./timeouts.js";
import { Wire } from "./wire.js";

const ROLES = ["engine", "engine", "worker", "worker"] as const;
const START_TRIES = 30;
/** Long enough for the other worker to take the relay over, and to go on with it. */
const RELAY_FREEZE_MS = 3 * TIMEOUT_MS;

type Role = (typeof ROLES)[number];

export type Configuration = Pick<SluiceOptions, "config" | "files">;

interface Member {
  readonly name: string;
  readonly role: Role;
  readonly process: SluiceProcess;
  /** What its earlier lives printed. */
  printed: string;
  serving: boolean;
  readonly cores: number;
  killedParts: number;
}

/** Two engines and two workers, as built processes. */
export class Fleet implements AsyncDisposable {
  readonly #members: readonly Member[];
  readonly #wire: Wire;
  readonly #configurationOf: (number: number) => Configuration;
  /** Numbers the configuration that a process starts with. A running one keeps its own. */
  #deployed = 0;

  private constructor(
    members: readonly Member[],
    wire: Wire,
    configurationOf: (number: number) => Configuration,
  ) {
    this.#configurationOf = configurationOf;
    this.#members = members;
    this.#wire = wire;
  }

  static async create(cores: number, configurationOf: (number: number) => Configuration): Promise<Fleet> {
    const members = await Promise.all(
      ROLES.map(async (role, index): Promise<Member> => {
        const folder = await mkdtemp(join(tmpdir(), "sluice-"));
        const options = {
          built: true,
          args: ["--role", role, "--cores", String(cores)],
          readyPath: "/livez",
        } as const;
        const process = new SluiceProcess(folder, await freePort(), options);
        return {
          name: `${role}-${index % 2}`,
          role,
          process,
          printed: "",
          serving: false,
          cores,
          killedParts: 0,
        };
      }),
    );
    const wire = await Wire.before(members.slice(0, 2).map(({ process }) => process.port));
    return new Fleet(members, wire, configurationOf);
  }

  async start(): Promise<void> {
    await Promise.all(
      this.#members.map((member) => startMember(member, this.#configurationOf(this.#deployed))),
    );
    for (const { name, process } of this.#members)
      await waitFor(`${name} to be ready`, async () => (await process.get("/readyz")).status === 200);
  }

  /** One of the two engines, through its proxy. Like a load balancer, it knows of a death but not of a freeze. */
  engineUrl(preferred: number): string {
    const index = (preferred + Number(!this.#members[preferred % 2]!.serving)) % 2;
    return `http://${this.#wire.addresses[index]}`;
  }

  get faults(): Fault[] {
    const cut = this.#wire.cutting("cut-answer", (chunk) => chunk.includes("POST /v1/write"));
    return [
      ...this.#faultsOf("engine"),
      ...this.#faultsOf("worker"),
      ...this.#deploys(),
      ...this.#relayFaults(),
      cut,
    ];
  }

  /** Those that ended without being killed. */
  get crashed(): string[] {
    return this.#members.flatMap((member) => [
      ...(member.serving && !member.process.running ? [member.name] : []),
      ...(diedParts(member) > member.killedParts ? [`a part of ${member.name}`] : []),
    ]);
  }

  get logs(): { name: string; text: string }[] {
    return this.#members.map(({ name, printed, process }) => ({ name, text: printed + process.output }));
  }

  #faultsOf(role: Role): Fault[] {
    const members = this.#members.filter((member) => member.role === role);
    const lane = `${role}s` as const;
    const kill: Fault["inject"] = (random) => this.#replace(random.pick(members), "SIGKILL");
    const freeze: Fault["inject"] = (random) =>
      whileFrozen(processesOf(random.pick(members)), () => delay(random.between(...STALL_MS)));
    const killOne: Fault["inject"] = (random) => killPart(random.pick(members), random);
    return [
      { kind: `kill-${role}`, lane, inject: kill },
      { kind: `freeze-${role}`, lane, inject: freeze },
      ...(members[0]!.cores > 1 ? [{ kind: `kill-${role}-part`, lane, inject: killOne }] : []),
    ];
  }

  /** Relays run in the workers, and move with the Log's partitions. */
  #relayFaults(): Fault[] {
    const workers = this.#members.filter(({ role }) => role === "worker");
    const freeze: Fault["inject"] = async (random) => {
      const busy = await waitFor("a relay with a batch", async () => {
        const worker = random.pick(workers);
        return (await isRelaying(worker)) ? worker : undefined;
      });
      await whileFrozen(processesOf(busy), () => delay(RELAY_FREEZE_MS));
    };
    return [
      { kind: "freeze-relay", lane: "workers", inject: freeze },
      {
        kind: "rebalance",
        lane: "workers",
        inject: (random) => this.#replace(random.pick(workers), "SIGTERM"),
      },
    ];
  }

  /** Only workers read the source, which is what differs between configurations. */
  #deploys(): Fault[] {
    const workers = this.#members.filter(({ role }) => role === "worker");
    const deploy = (kind: string, step: number, inject: Fault["inject"]): Fault => ({
      kind,
      lane: "workers",
      inject: (random) => ((this.#deployed += step), inject(random)),
    });
    const killAll = async (): Promise<void> => {
      await Promise.all(workers.map((worker) => this.#replace(worker, "SIGKILL")));
    };
    return [
      deploy("reconfigure", 1, killAll),
      deploy("roll-back", -1, (random) => this.#replace(random.pick(workers), "SIGKILL")),
      deploy("rolling-deploy", 1, async () => {
        for (const worker of workers) await this.#replace(worker, "SIGTERM");
      }),
    ];
  }

  async #replace(member: Member, signal: NodeJS.Signals): Promise<void> {
    if (!member.process.running) throw new Error(`${member.name} has exited by itself`);
    member.serving = false;
    await member.process.kill(signal);
    await startMember(member, this.#configurationOf(this.#deployed));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#members.map(({ process }) => process.stop()));
    await this.#wire[Symbol.asyncDispose]();
  }
}

/** A machine that stalls stops the front and its parts alike. */
function processesOf({ process: sluice }: Member): Pick<SluiceProcess, "signal">[] {
  const parts = sluice.parts.map((pid) => ({
    signal: (signal: NodeJS.Signals) => void process.kill(pid, signal),
  }));
  return [sluice, ...parts];
}

async function isRelaying({ process }: Member): Promise<boolean> {
  const { body } = await process.get("/v1/actors/relays");
  return (body as { relays: { state: string }[] }).relays.some(({ state }) => state === "relaying");
}

/** The front must bring it back by itself. */
async function killPart(member: Member, random: SeededRandom): Promise<void> {
  const starts = () => member.process.output.match(/"part":"part-\d+".*"msg":"Started"/g)?.length ?? 0;
  await waitFor(`the parts of ${member.name} to start`, () => Promise.resolve(starts() >= member.cores));
  const before = starts();
  member.killedParts++;
  process.kill(random.pick(member.process.parts), "SIGKILL");
  await waitFor(`${member.name} to restart its part`, () => Promise.resolve(starts() > before));
}

/** A part that could not start, because its Store was down, is logged with that reason and is not counted. */
function diedParts({ printed, process }: Member): number {
  const lines = (printed + process.output).split("\n");
  return lines.filter((line) => line.includes("A part died") && !line.includes('"reason"')).length;
}

/** Sluice does not start while its Store is down, so this tries again, as a supervisor would. */
async function startMember(member: Member, configuration: Configuration): Promise<void> {
  for (let tries = 1; !member.serving; tries++) {
    member.printed += `${member.process.output}--- started at ${new Date().toISOString()}\n`;
    try {
      await member.process.start(configuration);
      member.serving = true;
    } catch (error) {
      if (tries === START_TRIES) throw error;
    }
  }
}
