import type { AnyStateMachine } from "xstate";

/** What it takes to draw a flat statechart. */
export interface ChartOutline {
  readonly initial: string | undefined;
  readonly states: readonly string[];
  readonly transitions: readonly { readonly from: string; readonly event: string; readonly to: string }[];
}

export function outlineOf({ root }: AnyStateMachine): ChartOutline {
  const nodes = Object.values(root.states);
  return {
    initial: root.initial.target[0]?.key,
    states: nodes.map(({ key }) => key),
    transitions: nodes.flatMap((node) =>
      [...node.transitions.values()]
        .flat()
        .flatMap(({ eventType, target = [] }) =>
          target.map(({ key }) => ({ from: node.key, event: String(eventType), to: key })),
        ),
    ),
  };
}
