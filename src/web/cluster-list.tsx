import { useState } from "preact/hooks";
import type { ClusterView } from "../api/views.ts";
import { take } from "../client/api.ts";
import { againstBudget } from "../client/money.ts";
import { describeScalingBriefly, ifSeen, timeLeft } from "../client/wording.ts";
import { count } from "../policy/units.ts";
import { Badge, ReadFailure, Title } from "./components.tsx";
import { EndedList } from "./ended.tsx";
import { billedMachines, describeBilledMachines } from "./machines.tsx";
import { usePolling } from "./polling.ts";
import { api } from "./service.ts";
import { withLocalTimes } from "./time.tsx";

export function ClusterList() {
  const polled = usePolling(() => take(api.clusters()));
  const clusters = polled.value;
  const [filter, setFilter] = useState("");
  const wanted = filter.trim().toLowerCase();
  const shown =
    clusters?.filter(({ name, status }) => name.includes(wanted) || status.phase === wanted) ?? [];
  const machines = shown.reduce((total, { status }) => total + billedMachines(status).length, 0);
  return (
    <>
      <div class="heading">
        <Title text="Clusters" />
        {clusters && clusters.length > 0 && (
          <>
            <span class="muted">
              {count(shown.length, "cluster")}, {count(machines, "machine")}
            </span>
            <input
              type="search"
              class="end"
              aria-label="Filter by name or phase"
              placeholder="Filter by name or phase"
              value={filter}
              onInput={(event) => setFilter(event.currentTarget.value)}
            />
          </>
        )}
      </div>
      <ReadFailure {...polled} />
      {clusters?.length === 0 && (
        <div class="card">
          <p>There are no clusters yet. To make one, with a scheduler of its own:</p>
          <pre>
            {"dask-autoscaler init research --launch-scheduler\ndask-autoscaler apply -f research.yaml"}
          </pre>
        </div>
      )}
      {shown.length > 0 && <ClusterTable clusters={shown} />}
      <EndedList />
    </>
  );
}

const ClusterTable = ({ clusters }: { clusters: ClusterView[] }) => (
  <div class="card">
    <table>
      <thead>
        <tr>
          <th>Name</th>
          <th>Phase</th>
          <th>Workers</th>
          <th class="wide-only">Machines</th>
          <th class="wide-only">Scaling</th>
          <th class="wide-only">Cost</th>
          <th class="wide-only">Why</th>
        </tr>
      </thead>
      <tbody>
        {clusters.map((cluster) => (
          <Row key={cluster.name} cluster={cluster} />
        ))}
      </tbody>
    </table>
  </div>
);

function Row({ cluster }: { cluster: ClusterView }) {
  const { name, policy, status, warnings } = cluster;
  const { rate, today } = againstBudget(cluster);
  return (
    <tr>
      <th scope="row">
        <a href={`#/clusters/${encodeURIComponent(name)}`}>{name}</a>
        <div class="muted small wide-only">
          {status.scheduler.address ?? `scheduler ${status.scheduler.state}`}
        </div>
      </th>
      <td>
        <Badge word={status.phase} />
        {status.bootFailure && <div class="small tight toned bad">boot failure</div>}
        {warnings.length > 0 && <div class="small tight toned busy">{count(warnings.length, "warning")}</div>}
      </td>
      <td>{ifSeen(status, status.workers)}</td>
      <td class="wide-only tight">{describeBilledMachines(status)}</td>
      <td class="wide-only">
        {describeScalingBriefly(policy)}
        {status.expiresAt && (
          <div class="muted small">expires in {timeLeft(status.expiresAt, Date.now())}</div>
        )}
      </td>
      <td class="wide-only tight">
        {rate}
        {(status.cost || policy.budget) && <div class="muted small">today (UTC) {today}</div>}
      </td>
      <td class="wide-only muted">{withLocalTimes(status.reason)}</td>
    </tr>
  );
}
