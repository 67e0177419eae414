import type { RelayedMethod } from "../service/relay.js";
import { METHOD_NAMES, METHODS } from "./methods.js";

/** Every engine takes a gateway's calls, and loads what they need when the first one comes. */
export const RELAYED_METHODS = METHOD_NAMES.map((name): RelayedMethod => ({
  ...METHODS[name],
  name,
  answer: async (...call) => (await import("./relayed.js")).answerRelayed(name, ...call),
}));
