import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { LogLineView } from "../api/logs.ts";
import { logReader } from "../client/api.ts";
import { localTime, outputLines } from "../client/wording.ts";
import { Card, ReadFailure } from "./components.tsx";
import { usePolling } from "./polling.ts";
import { api } from "./service.ts";
import { TimeZone } from "./time.tsx";

const MOST_LINES = 1000;
/** A flood of lines is read in rounds, so that it shows as it comes and stops being read once it is closed. */
const LINES_A_ROUND = 20 * MOST_LINES;
const NEAR_END_PX = 40;

export interface LogChoice {
  /** Empty for all of them. */
  machine: string;
  /** Not for a choice from the card's own list, which the arrow keys step through. */
  takesFocus: boolean;
}

function tailReader(name: string, machine: string, id?: string) {
  const read = logReader(api, name, machine, { id, tail: MOST_LINES });
  let lines: LogLineView[] = [];
  return async () => {
    const fresh: LogLineView[] = [];
    try {
      for await (const line of read(LINES_A_ROUND)) fresh.push(line);
    } finally {
      lines = [...lines, ...fresh].slice(-MOST_LINES);
    }
    return { lines, isBehind: fresh.length >= LINES_A_ROUND };
  };
}

export function Logs(props: {
  name: string;
  /** Of a cluster that has ended. */
  id?: string;
  known: string[];
  /** Absent while the card is closed. */
  choice?: LogChoice;
  onChoose(choice?: LogChoice): void;
}) {
  const { name, id, known, choice, onChoose } = props;
  const controls = (
    <>
      {choice && <TimeZone />}
      <span class="actions">
        {choice && (
          <select
            aria-label="Machine"
            value={choice.machine}
            onChange={(event) => onChoose({ machine: event.currentTarget.value, takesFocus: false })}
          >
            <option value="">All machines</option>
            {[...new Set([choice.machine, ...known])].filter(Boolean).map((id) => (
              <option key={id}>{id}</option>
            ))}
          </select>
        )}
        <button
          type="button"
          aria-expanded={choice !== undefined}
          onClick={() => onChoose(choice ? undefined : { machine: "", takesFocus: true })}
        >
          {choice ? "Hide logs" : "Show logs"}
        </button>
      </span>
    </>
  );
  return (
    <Card title="Logs" aside={controls}>
      {choice && <Tail key={choice.machine} name={name} id={id} choice={choice} />}
    </Card>
  );
}

function Tail({ name, id, choice }: { name: string; id?: string; choice: LogChoice }) {
  const { machine } = choice;
  const read = useMemo(() => tailReader(name, machine, id), [name, machine, id]);
  const { value, error, readAt, refresh } = usePolling(read, [read]);
  const box = useRef<HTMLPreElement>(null);
  const follows = useRef(true);
  // Each click makes a new choice, so one on the machine that is already shown comes here too.
  useLayoutEffect(() => {
    follows.current = true;
    if (choice.takesFocus) box.current?.focus({ preventScroll: true });
    box.current?.closest("section")?.scrollIntoView({ block: "end" });
  }, [choice]);
  useLayoutEffect(() => {
    if (follows.current) box.current?.scrollTo({ top: box.current.scrollHeight });
  }, [value, choice]);
  useEffect(() => {
    if (value?.isBehind) refresh();
  }, [value]);
  const text = value?.lines.flatMap((line) =>
    outputLines(line.text).map(
      (part) => `${localTime(line.at).slice(5)}  ${machine ? "" : `${line.machine}  `}${part}`,
    ),
  );
  return (
    <>
      <ReadFailure error={error} readAt={readAt} />
      <pre
        ref={box}
        class="output log"
        role="log"
        aria-live="off"
        aria-label={`Log of ${machine || "all machines"}`}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        tabIndex={0}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          follows.current = scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
        }}
      >
        {text ? text.join("\n") || "Nothing has been printed yet." : "Reading…"}
      </pre>
      {value && value.lines.length >= MOST_LINES && (
        <p class="muted small">
          {value.isBehind ? "Still reading. " : ""}These are the last {MOST_LINES} lines;{" "}
          <code>{`dask-autoscaler logs ${name} ${machine}`.trim()}</code> prints them all.
        </p>
      )}
    </>
  );
}
