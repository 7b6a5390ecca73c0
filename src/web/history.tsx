import { useState } from "preact/hooks";
import type { ClusterView, EventView } from "../api/views.ts";
import { take } from "../client/api.ts";
import type { Policy } from "../policy/schema.ts";
import { count } from "../policy/units.ts";
import { Badge, Card, MachineLink, Output, ShowOlder } from "./components.tsx";
import { usePolling } from "./polling.ts";
import { describePoolName } from "./pools.tsx";
import { api } from "./service.ts";
import { Time, TimeZone, withLocalTimes } from "./time.tsx";

const FIRST_SHOWN = 15;
const MOST_IDS_SHOWN = 6;
const LARGEST_PAGE = 1000;

type ShowLog = { onShowLog(id: string): void };

type Shown = Pick<ClusterView, "name" | "id" | "policy"> & { version?: number };

export function History({ cluster, onShowLog }: { cluster: Shown } & ShowLog) {
  const { name, id, version, policy } = cluster;
  const [shown, setShown] = useState(FIRST_SHOWN);
  // One more than is shown tells whether there are older ones.
  const read = () => take(api.events(name, Math.min(shown + 1, LARGEST_PAGE), id), shown + 1);
  const { value: events = [], error } = usePolling(read, [shown, version]);
  return (
    <Card title="History" aside={error ? <span class="muted">not up to date</span> : <TimeZone />}>
      <ol class="rows history">
        {events.slice(0, shown).map((event) => (
          <Entry key={JSON.stringify(event)} event={event} policy={policy} onShowLog={onShowLog} />
        ))}
      </ol>
      <ShowOlder read={events.length} shown={shown} onShow={setShown} />
    </Card>
  );
}

function Entry({ event, policy, onShowLog }: { event: EventView; policy: Policy } & ShowLog) {
  const { at, type, reason, machines = [], client, output } = event;
  const pool = describePoolName(policy, event.pool);
  return (
    <li>
      <Time at={at} />
      <span>
        <Badge word={type} />
      </span>
      <div>
        {withLocalTimes(reason)}
        <div class="muted small ids">
          {pool && `${pool} · `}
          {machines.length > 0 ? `${count(machines.length, "machine")}:` : client}
          {machines.slice(0, MOST_IDS_SHOWN).map((id) => (
            <MachineLink key={id} id={id} onShowLog={onShowLog} />
          ))}
          {machines.length > MOST_IDS_SHOWN && "…"}
        </div>
        {output && (
          <details>
            <summary class="small">Its last output</summary>
            <Output text={output} />
          </details>
        )}
      </div>
    </li>
  );
}
