/**
 * Rejects once the time is up, and aborts the signal, after which the driver sends nothing more for that command.
 * The driver's own `timeoutMS` cannot serve: the pinned version accepts it and does nothing.
 */
export function withTimeLimit<T>(limitMs: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  return new Promise((resolve, reject) => {
    const working = work(controller.signal);
    const timer = setTimeout(() => {
      const error = new Error("no answer within the time limit");
      controller.abort(error);
      reject(error);
    }, limitMs);
    void working.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
