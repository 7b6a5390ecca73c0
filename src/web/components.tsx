import type { ComponentChildren } from "preact";
import { useEffect, useId, useRef } from "preact/hooks";
import { outputLines, toneOf } from "../client/wording.ts";
import type { PollState } from "./polling.ts";
import { describeError } from "./service.ts";
import { Age } from "./time.tsx";

export const Badge = ({ word }: { word: string }) => <span class={`badge ${toneOf(word)}`}>{word}</span>;

export const Output = ({ text }: { text: string }) => (
  <pre class="output">{outputLines(text).join("\n")}</pre>
);

/** Shows the log of the machine that it names. */
export const MachineLink = ({ id, onShowLog }: { id: string; onShowLog(id: string): void }) => (
  <button type="button" class="link" title="Show its log" onClick={() => onShowLog(id)}>
    <code>{id}</code>
  </button>
);

/** Takes the focus, so that the keyboard and a screen reader follow a move to another view. */
export function Title({ text }: { text: string }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${text} · dask-autoscaler`;
    heading.current?.focus();
  }, [text]);
  return (
    <h1 ref={heading} tabIndex={-1}>
      {text}
    </h1>
  );
}

export function Card(props: { title: string; aside?: ComponentChildren; children: ComponentChildren }) {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <header>
        <h2 id={id}>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

export function Choices<Value extends string>(props: {
  label: string;
  values: readonly Value[];
  value: Value;
  readOnly?: boolean;
  onChoose(value: Value): void;
}) {
  const name = useId();
  return (
    <fieldset class="choices" aria-label={props.label}>
      {props.values.map((value) => (
        <label key={value}>
          <input
            type="radio"
            name={name}
            checked={value === props.value}
            // Disabling it would take the focus away.
            onClick={(event) => props.readOnly && event.preventDefault()}
            onChange={() => props.readOnly || props.onChoose(value)}
          />
          {value}
        </label>
      ))}
    </fieldset>
  );
}

/** Says that a read has failed or is late, and how old that leaves what is shown. */
export function ReadFailure({ error, isLate, readAt }: PollState<unknown>) {
  if (!error && !isLate) return null;
  return (
    <p class="notice bad read-failure">
      {/* The age is outside the alert, which would be read aloud at every change. */}
      <span role="alert">
        Cannot read from the service: {describeError(error)}.{readAt && " What is shown may be out of date."}
      </span>
      {readAt && (
        <>
          {" "}
          It was read <Age since={readAt} /> ago.
        </>
      )}
    </p>
  );
}

interface ShowOlderProps {
  /** How many entries were read, and how many of those are shown. */
  read: number;
  shown: number;
  onShow(shown: number): void;
  label?: string;
}

export const ShowOlder = ({ read, shown, onShow, label = "Show older" }: ShowOlderProps) =>
  read > shown ? (
    <button type="button" onClick={() => onShow(shown * 3)}>
      {label}
    </button>
  ) : null;
