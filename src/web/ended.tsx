import { useState } from "preact/hooks";
import type { EndedView } from "../api/ended.ts";
import { take } from "../client/api.ts";
import { describeSpend } from "../client/money.ts";
import { age } from "../client/wording.ts";
import { Badge, Card, ReadFailure, ShowOlder, Title } from "./components.tsx";
import { History } from "./history.tsx";
import { type LogChoice, Logs } from "./logs.tsx";
import { usePolling } from "./polling.ts";
import { api } from "./service.ts";
import { Time } from "./time.tsx";
import { Jobs } from "./usage.tsx";

const FIRST_SHOWN = 10;
const LARGEST_PAGE = 1000;

const outcomeOf = ({ script, reason }: EndedView) => script?.reason ?? reason;
const lengthOf = ({ createdAt, endedAt }: EndedView) => age(createdAt, Date.parse(endedAt));

export function EndedList() {
  const [shown, setShown] = useState(FIRST_SHOWN);
  const read = () => take(api.endedClusters(Math.min(shown + 1, LARGEST_PAGE)), shown + 1);
  const { value: clusters = [] } = usePolling(read, [shown]);
  if (clusters.length === 0) return null;
  return (
    <Card title="Ended in the last 30 days">
      <table>
        <thead>
          <tr>
            <th>Name</th>
            <th>Ended</th>
            <th class="wide-only">Lasted</th>
            <th class="wide-only">Cost</th>
            <th class="wide-only">Why</th>
          </tr>
        </thead>
        <tbody>
          {clusters.slice(0, shown).map((ended) => (
            <tr key={ended.id}>
              <th scope="row">
                <a href={`#/ended/${ended.name}/${ended.id}`}>{ended.name}</a>
              </th>
              <td>
                <Time at={ended.endedAt} />
              </td>
              <td class="wide-only tight">{lengthOf(ended)}</td>
              <td class="wide-only tight">{describeSpend(ended, "total")}</td>
              <td class="wide-only muted">{outcomeOf(ended)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      <ShowOlder read={clusters.length} shown={shown} onShow={setShown} />
    </Card>
  );
}

export function EndedPage({ name, id }: { name: string; id: string }) {
  const polled = usePolling(() => api.ended(name, id));
  const ended = polled.value;
  const [log, setLog] = useState<LogChoice>();
  return (
    <>
      <div class="heading">
        <Title text={name} />
        <Badge word="ended" />
      </div>
      <ReadFailure {...polled} />
      {ended && (
        <>
          <p class="notice">
            It ended at <Time at={ended.endedAt} />, after {lengthOf(ended)}: {outcomeOf(ended)}.
          </p>
          <Jobs name={name} id={id} />
          <History cluster={ended} onShowLog={(machine) => setLog({ machine, takesFocus: true })} />
          <Logs name={name} id={id} known={[ended.script?.machine ?? ""]} choice={log} onChoose={setLog} />
        </>
      )}
    </>
  );
}

/** For the page of a cluster that is not there. */
export function EndedLink({ name }: { name: string }) {
  const { value: ended } = usePolling(() => api.ended(name));
  return ended ? <a href={`#/ended/${name}/${ended.id}`}>See the one that has ended.</a> : null;
}
