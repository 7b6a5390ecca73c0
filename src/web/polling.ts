import { useEffect, useState } from "preact/hooks";
import { LATE_AFTER_MS } from "./service.ts";

const PERIOD_MS = 2000;

export interface PollState<Value> {
  /** The last one read. It stays through a failure. */
  value?: Value;
  readAt?: string;
  error?: unknown;
  /** The read that is under way should have been answered by now. */
  isLate?: boolean;
}

export interface Polled<Value> extends PollState<Value> {
  /** Reads again at once, and drops the read that is under way. `value` is shown meanwhile. */
  refresh(value?: Value): void;
}

/** Reads again and again while the tab is in view, since each read of a deployment is billed. */
export function usePolling<Value>(
  read: () => Promise<Value>,
  inputs: unknown[] = [],
  periodMs = PERIOD_MS,
): Polled<Value> {
  const [state, setState] = useState<PollState<Value>>({});
  const [round, setRound] = useState(0);
  const fresh = (value: Value) => ({ value, readAt: new Date().toISOString() });
  useEffect(() => {
    const stop = new AbortController();
    let isReading = false;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const update: typeof setState = (next) => stop.signal.aborted || setState(next);
    const poll = async () => {
      clearTimeout(timer);
      isReading = true;
      timer = setTimeout(() => update((before) => ({ ...before, isLate: true })), LATE_AFTER_MS);
      await read().then(
        (value) => update(fresh(value)),
        (error) => update((before) => ({ ...before, error, isLate: false })),
      );
      clearTimeout(timer);
      isReading = false;
      timer = setTimeout(pollIfInView, periodMs);
    };
    const pollIfInView = () => stop.signal.aborted || document.hidden || isReading || poll();
    document.addEventListener("visibilitychange", pollIfInView, { signal: stop.signal });
    poll();
    return () => stop.abort();
  }, [round, ...inputs]);
  return {
    ...state,
    refresh(value) {
      if (value !== undefined) setState(fresh(value));
      setRound((last) => last + 1);
    },
  };
}
