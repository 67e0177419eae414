// The answers that the page reads, in the routes' own types, so that a change to a route fails the page's type check.
import type { AddressJson, InspectedJson } from "../../service/inspection.js";
import type {
  DismissalJson,
  LetterCountsJson,
  LetterJson,
  LetterPageJson,
  ReplayJson,
  WholeLetterJson,
} from "../../service/dead-letters.js";
import type { FeedJson } from "../../service/feeds.js";
import type { PartitionJson } from "../../service/partitions.js";
import type { NodeJson, PipelineJson } from "../../service/pipeline.js";
import type { ReloadedJson } from "../../service/reloader.js";
import type { SwitchedJson } from "../../service/sources.js";
import type { WhyJson } from "../../service/why/findings.js";
import type { ChartOutline } from "./chart-outline.js";

/** A gateway says where each entry comes from, and whom it could not ask. */
type Located<Entry> = Entry & { process?: string };
export interface Surveyed {
  unreachable?: { process: string; reason: string }[];
}

export type { ChartOutline };
export type Failure = LetterJson["failure"];
export type Actor = Located<AddressJson>;
export type InspectedActor = Located<InspectedJson> & { live_in?: string[] };
export type StoreActor = Omit<Actor, "uri" | "revision" | "marks"> & { store: string; dialect: string };
export type Partition = Located<PartitionJson>;
export type Feed = Located<FeedJson>;
export type Letter = LetterJson;
export type LetterPage = LetterPageJson;
export type WholeLetter = WholeLetterJson;
export type LetterCounts = LetterCountsJson;
export type Replay = ReplayJson;
export type Dismissal = DismissalJson;
export type Reloaded = ReloadedJson;
export type Why = WhyJson;
export type Switched = SwitchedJson;
export type Pipeline = PipelineJson & Surveyed;
export type PipelineNode = NodeJson;

export interface Readiness {
  status: "ready" | "unready" | "draining";
  role: string;
  stores: Record<string, string>;
}
