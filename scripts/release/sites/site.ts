// A site is the servers and folders in which one Store and its Log live. It opens empty, for a release to fill, or
// with a fixture restored. A restore changes no stored byte, so a site keeps every name that those bytes refer to.

/** Stands for every retention. Marks and rows hold their own times, and must not expire under a later test. */
export const CENTURY = "36500d";

export const STORE = "main";
export const PARTITIONS = 2;

export interface Site {
  /** The paths of the documents, and of a feed's copies of them. */
  readonly paths: { readonly items: string; readonly copies: string };
  readonly storage: object;
  readonly log: object;
  /** The variables in `storage` and `log`, which differ from one run to the next. */
  readonly env: Record<string, string>;
  /** Only where the Log is on Kafka, which a source and a feed's topic need. */
  readonly brokers?: readonly string[];
  /** Call it while no Sluice runs. */
  save(fixture: string): Promise<void>;
  stop(): Promise<void>;
}
