import { useRef, useState } from "preact/hooks";
import type { ClusterView } from "../api/views.ts";
import type { Versioned } from "../client/api.ts";
import { hasStatus } from "../client/errors.ts";
import { arrangementsOf, describeBootFailure, describeScheduler, hardwareFacts } from "../client/facts.ts";
import { describeBudget, describeRate, describeSpend } from "../client/money.ts";
import { describeCapacity, describeScaling, ifSeen, isSeen, zonedTime } from "../client/wording.ts";
import { changesBetween } from "../policy/merge-patch.ts";
import { count, MINUTE } from "../policy/units.ts";
import { Badge, Card, Output, ReadFailure, Title } from "./components.tsx";
import { EndedLink } from "./ended.tsx";
import { History } from "./history.tsx";
import { type LogChoice, Logs } from "./logs.tsx";
import { describeBilledMachines, Machines } from "./machines.tsx";
import { usePolling } from "./polling.ts";
import { Pools } from "./pools.tsx";
import { ScalingForm } from "./scaling-form/form.tsx";
import { api } from "./service.ts";
import { SizeOverTime } from "./size-over-time.tsx";
import { Age, withLocalTimes } from "./time.tsx";
import { Jobs } from "./usage.tsx";

/** Even a dormant cluster is checked every minute. */
const UNCHECKED_AFTER_MS = 3 * MINUTE;

export function ClusterPage({ name }: { name: string }) {
  const polled = usePolling(() => api.get(name));
  const isGone = hasStatus(polled.error, 404) || hasStatus(polled.error, 422);
  const current = isGone ? undefined : polled.value;
  const cluster = current?.cluster;
  const firstId = useRef<string>(null);
  firstId.current ??= cluster?.id ?? null;
  const observedAt = cluster?.status.observedAt ?? "";
  return (
    <>
      <div class="heading">
        <Title text={name} />
        {cluster && <Badge word={cluster.status.phase} />}
        {cluster && <SchedulerLine cluster={cluster} />}
      </div>
      {isGone ? (
        <p class="notice">
          There is no such cluster. <a href="#/">See those there are.</a> <EndedLink name={name} />
        </p>
      ) : (
        <ReadFailure {...polled} />
      )}
      {cluster?.id && cluster.id !== firstId.current && (
        <p class="notice busy" role="alert">
          The cluster that you opened was deleted, and this is a new one of the same name. No unsaved edit was
          carried over.
        </p>
      )}
      {Date.parse(polled.readAt ?? "") - Date.parse(observedAt) > UNCHECKED_AFTER_MS && (
        <p class="notice bad">
          The autoscaler has not checked this cluster for <Age since={observedAt} />, so its status is that
          old. <code>dask-autoscaler doctor {name}</code> looks for the cause.
        </p>
      )}
      {/* The key drops the form, chart, history and log of an earlier cluster of this name. */}
      {current && <Details key={current.cluster.id} current={current} onAnswer={polled.refresh} />}
    </>
  );
}

function Details({ current, onAnswer }: { current: Versioned; onAnswer(after: Versioned): void }) {
  const { cluster } = current;
  const [log, setLog] = useState<LogChoice>();
  const showLog = (machine: string) => setLog({ machine, takesFocus: true });
  return (
    <>
      <Summary cluster={cluster} />
      <Pools cluster={cluster} />
      <div class="columns">
        <SizeOverTime cluster={cluster} />
        <div class="stack">
          <ScalingForm current={current} onAnswer={onAnswer} />
          <Machines cluster={cluster} onShowLog={showLog} />
          <PolicyCard cluster={cluster} />
        </div>
        <History cluster={cluster} onShowLog={showLog} />
      </div>
      <Jobs name={cluster.name} />
      <Logs name={cluster.name} known={machineIds(cluster)} choice={log} onChoose={setLog} />
    </>
  );
}

const machineIds = ({ status }: ClusterView): string[] =>
  [status.scheduler.machine, status.bootFailure?.machine, ...status.machines.map(({ id }) => id)].filter(
    (id) => id !== undefined,
  );

const SchedulerLine = ({ cluster: { status } }: { cluster: ClusterView }) => (
  <span class="muted end">
    scheduler <code>{describeScheduler(status)}</code>
    {status.observedAt && (
      <>
        {" "}
        · {isSeen(status) ? "seen" : "tried"} <Age since={status.observedAt} /> ago
      </>
    )}
  </span>
);

function Summary({ cluster }: { cluster: ClusterView }) {
  const { status, policy, warnings } = cluster;
  const spend = status.cost
    ? `today (UTC) ${describeSpend(status, "today")}, in all ${describeSpend(status, "total")}`
    : "no price is known";
  const facts = [...hardwareFacts(cluster), ...arrangementsOf(cluster, Date.now())];
  const figures = [
    ["Demand", ifSeen(status, count(status.demand.machines, "machine")), "what the work asks for"],
    [
      "Target",
      count(status.target.machines, "machine"),
      policy.pools ? "of all pools" : describeScaling(policy),
    ],
    ["Machines", status.machines.length, describeBilledMachines(status)],
    ["Workers", ifSeen(status, status.workers), `target: ${describeCapacity(status.target)}`],
    [
      "Cost",
      describeRate(status.cost?.perHour),
      policy.budget ? `${spend}; budget ${describeBudget(policy)}` : spend,
    ],
  ] as const;
  return (
    <>
      <p class="reason">{withLocalTimes(status.reason)}</p>
      {warnings.map((warning) => (
        <p key={warning} class="notice busy">
          {withLocalTimes(warning)}
        </p>
      ))}
      {status.bootFailure && (
        <div class="notice bad">
          {describeBootFailure(status.bootFailure)}
          {status.bootFailure.output && <Output text={status.bootFailure.output} />}
        </div>
      )}
      <dl class="figures">
        {figures.map(([label, figure, detail]) => (
          <div key={label} class="card">
            <dt>{label}</dt>
            <dd class="figure">{figure}</dd>
            <dd class="muted">{detail}</dd>
          </div>
        ))}
      </dl>
      {facts.length > 0 && (
        <dl class="card facts">
          {facts.map(({ label, text, tone = "" }) => (
            <div key={text}>
              <dt class={`toned ${tone}`}>{label}</dt>
              <dd>{text}</dd>
            </div>
          ))}
        </dl>
      )}
    </>
  );
}

function describeValue(field: string, value: unknown): string {
  if (typeof value !== "string") return JSON.stringify(value);
  return field.endsWith("scaling.temporary.until") ? zonedTime(value) : value;
}

const PolicyCard = ({ cluster: { policy, version } }: { cluster: ClusterView }) => (
  <Card title="Policy" aside={<span class="muted">version {version}</span>}>
    <dl class="fields">
      {changesBetween({}, policy).map(({ field, to }) => (
        <div key={field}>
          <dt>{field}</dt>
          <dd>{describeValue(field, to)}</dd>
        </div>
      ))}
    </dl>
  </Card>
);
