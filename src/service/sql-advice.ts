export const CONFIG_OPTION = "--config FILE";

/** For a message that tells the operator what to run. */
export function sqlCommand(verb: "drop" | "rebuild", statement: string): string {
  return `sluice sql ${verb} ${statement} ${CONFIG_OPTION}`;
}
