import { useEffect, useRef, useState } from "preact/hooks";
import { Problem } from "./api/http";

export interface Loop {
  /** Starts a round at once, in place of any that is under way. */
  now(): void;
  stop(): void;
}

/**
 * Runs rounds one after another while the page is in sight. A round says how long to pause after it,
 * and asks `isCurrent` before it shows anything.
 */
export function repeat(round: (isCurrent: () => boolean) => Promise<number>): Loop {
  let [timer, latest] = [0, 0];
  const stop = (): void => {
    clearTimeout(timer);
    latest += 1;
  };
  const now = async (): Promise<void> => {
    stop();
    const mine = latest;
    const pauseMs = document.hidden ? 300 : await round(() => mine === latest);
    if (mine === latest) timer = setTimeout(now, pauseMs);
  };
  void now();
  return { now, stop };
}

export interface Polled<T> {
  /** The latest answer. It outlasts any failure but word that the thing is gone. */
  data?: T;
  error?: Error;
  refresh(): void;
}

/**
 * Keeps an answer fresh, and starts over when one of `inputs` changes. `read` is given its last
 * answer unless it has failed since, as the server may then be another.
 */
export function usePoll<T>(read: (last?: T) => Promise<T>, inputs: unknown[], pauseMs = 1000): Polled<T> {
  const [outcome, setOutcome] = useState<{ data?: T; error?: Error }>({});
  const loop = useRef<Loop | null>(null);
  useEffect(() => {
    let [data, last]: (T | undefined)[] = [];
    loop.current = repeat(async (isCurrent) => {
      try {
        const fresh = await read(last);
        if (isCurrent()) setOutcome({ data: (data = last = fresh) });
      } catch (error) {
        if (error instanceof Problem && error.status === 404) data = undefined;
        last = undefined;
        if (isCurrent()) setOutcome({ data, error: error as Error });
      }
      return pauseMs;
    });
    return loop.current.stop;
  }, inputs);
  return { ...outcome, refresh: () => loop.current?.now() };
}
