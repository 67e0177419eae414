// A coder keeps its buffer from call to call, and leaves it empty. But Lua's watchdog ends work at any point, past every
// `catch` and `finally`, and a program's calls reach most coders. What it left half written would then begin the next
// document of anyone's. So all state that outlives a call is listed here, and is reset after such a stop.

interface Resettable {
  reset(): void;
}

const all: Resettable[] = [];

/** For the top level of a module. */
export function reused<State extends Resettable>(state: State): State {
  all.push(state);
  return state;
}

export function resetReused(): void {
  for (const state of all) state.reset();
}
