/** A process cannot start as it is configured. The message tells the operator what to mend, so it needs no stack trace. */
export class ConfigError extends Error {}
