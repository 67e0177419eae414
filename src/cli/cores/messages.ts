// With `--cores`, the process that was started is the front: a gateway whose engines are its own children, the parts.
// Requests reach a part over HTTP on loopback, with a token that only the front has. All else goes over Node's channel
// between parent and child, which nobody else can reach and whose closing tells a part that its front is gone.
//
//   part: hello      front: orders      part: listening, or refused      front: controls, each with its reply
//
// Both ends are one installation, so these messages have no version.

import type { Activity } from "../../service/activity.js";
import type { ReloadedJson } from "../../service/reloader.js";
import type { Duty } from "../../service/wiring/plan.js";

/** The configuration that the front last loaded, so that a part that is restarted does not meet a file that was edited since. */
export interface Orders {
  readonly name: string;
  readonly token: string;
  readonly duty: Duty;
  readonly configFile: string | undefined;
  readonly configText: string;
  readonly dataDirectory: string;
}

/** One of prom-client's metrics, as JSON. */
export interface MetricJson {
  readonly name: string;
  readonly values: readonly { readonly labels: object }[];
}

/** What a front can have a part do, and the reply to each. A new control needs a line here and one in `runPart`. */
export interface Controls {
  /** Begin the work that no request asks for. */
  start: null;
  activity: Activity;
  metrics: readonly MetricJson[];
  /** By the `configText` that comes with it. The reply is what has changed, or why nothing has. */
  reload: ReloadedJson | string;
  /** The part then exits. */
  drain: null;
}

export type ToPart =
  | { readonly kind: "orders"; readonly orders: Orders }
  | {
      readonly kind: "control";
      readonly id: number;
      readonly control: keyof Controls;
      readonly configText?: string | undefined;
    };

export type ToFront =
  | { readonly kind: "hello" }
  | { readonly kind: "listening"; readonly url: string }
  /** It cannot start, for a cause that an operator can mend. */
  | { readonly kind: "refused"; readonly reason: string }
  | { readonly kind: "reply"; readonly id: number; readonly value: unknown };
