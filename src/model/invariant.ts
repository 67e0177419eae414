/** A rule that the guarantees rest on does not hold. That is a bug in Sluice, and never the fault of an input. */
export class BrokenInvariant extends Error {
  override readonly name = "BrokenInvariant";
}

/** Stops the actor before it acts on an impossible state. `rule` says what should have held. */
export function invariant(holds: unknown, rule: string): asserts holds {
  if (!holds) throw new BrokenInvariant(rule);
}
