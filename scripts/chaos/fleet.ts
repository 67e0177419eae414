import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { freePort } from "../servers/ports.js";
import { SluiceProcess } from "../servers/sluice.js";
import { waitFor } from "../servers/wait-for.js";
import { type Fault, whileFrozen } from "./fault.js";
import { STALL_MS } from "./timeouts.js";
import { Wire } from "./wire.js";

const ROLES = ["engine", "engine", "worker", "worker"] as const;
const START_TRIES = 30;

type Role = (typeof ROLES)[number];

interface Member {
  readonly name: string;
  readonly role: Role;
  readonly process: SluiceProcess;
  /** What its earlier lives printed. */
  printed: string;
  serving: boolean;
}

/** Two engines and two workers, as built processes. */
export class Fleet implements AsyncDisposable {
  readonly #members: readonly Member[];
  readonly #wire: Wire;

  private constructor(members: readonly Member[], wire: Wire) {
    this.#members = members;
    this.#wire = wire;
  }

  static async create(config: object): Promise<Fleet> {
    const members = await Promise.all(
      ROLES.map(async (role, index): Promise<Member> => {
        const folder = await mkdtemp(join(tmpdir(), "sluice-"));
        const options = { built: true, config, args: ["--role", role], readyPath: "/livez" } as const;
        const process = new SluiceProcess(folder, await freePort(), options);
        return { name: `${role}-${index % 2}`, role, process, printed: "", serving: false };
      }),
    );
    return new Fleet(members, await Wire.before(members.slice(0, 2).map(({ process }) => process.port)));
  }

  async start(): Promise<void> {
    await Promise.all(this.#members.map(startMember));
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
    return [...this.#faultsOf("engine"), ...this.#faultsOf("worker"), cut];
  }

  /** Those that ended without being killed. */
  get crashed(): string[] {
    return this.#members
      .filter(({ serving, process }) => serving && !process.running)
      .map(({ name }) => name);
  }

  get logs(): { name: string; text: string }[] {
    return this.#members.map(({ name, printed, process }) => ({ name, text: printed + process.output }));
  }

  #faultsOf(role: Role): Fault[] {
    const members = this.#members.filter((member) => member.role === role);
    const lane = `${role}s` as const;
    const kill: Fault["inject"] = async (random) => {
      const member = random.pick(members);
      if (!member.process.running) throw new Error(`${member.name} has exited by itself`);
      member.serving = false;
      await member.process.kill();
      await startMember(member);
    };
    const freeze: Fault["inject"] = (random) =>
      whileFrozen([random.pick(members).process], () => delay(random.between(...STALL_MS)));
    return [
      { kind: `kill-${role}`, lane, inject: kill },
      { kind: `freeze-${role}`, lane, inject: freeze },
    ];
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#members.map(({ process }) => process.stop()));
    await this.#wire[Symbol.asyncDispose]();
  }
}

/** Sluice does not start while its Store is down, so this tries again, as a supervisor would. */
async function startMember(member: Member): Promise<void> {
  for (let tries = 1; !member.serving; tries++) {
    member.printed += `${member.process.output}--- started at ${new Date().toISOString()}\n`;
    try {
      await member.process.start();
      member.serving = true;
    } catch (error) {
      if (tries === START_TRIES) throw error;
    }
  }
}
