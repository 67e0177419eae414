/** Sluice's limits on a call and on a silent worker. They are short, so that a short fault outlasts them. */
export const TIMEOUT_MS = 2000;

/** A caller gives a healthy Sluice time to say that its deadline has passed. */
export const CALLER_TIMEOUT_MS = TIMEOUT_MS + 500;

/** A freeze or a delay lasts from well within those limits to well past them. */
export const STALL_MS = [500, 2 * TIMEOUT_MS] as const;
