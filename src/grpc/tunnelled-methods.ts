import type { TunnelledMethod } from "../service/tunnel.js";
import { METHOD_NAMES, METHODS } from "./methods.js";

/** Every engine takes a gateway's calls, and loads what they need when the first one comes. */
export const TUNNELLED_METHODS = METHOD_NAMES.map((name): TunnelledMethod => ({
  ...METHODS[name],
  name,
  answer: async (...call) => (await import("./tunnelled.js")).answerTunnelled(name, ...call),
}));
