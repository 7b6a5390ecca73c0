import { useState } from "preact/hooks";
import type { Receipt } from "../api/receipts.ts";
import { take } from "../client/api.ts";
import * as words from "../client/receipts.ts";
import { count, HOUR, SECOND } from "../policy/units.ts";
import type { Bill } from "../usage/totals.ts";
import { Card, Choices, ReadFailure, ShowOlder, Title } from "./components.tsx";
import { usePolling } from "./polling.ts";
import { api } from "./service.ts";
import { Time } from "./time.tsx";

const FIRST_SHOWN = 5;
/** Totals read every cluster. */
const SLOW_PERIOD_MS = 20 * SECOND;
const PERIODS = { "this month": undefined, "7 days": "7d", "30 days": "30d", "365 days": "365d" };

/** A table whose rows have a label, one figure and a bill. */
function Bills(props: { headings: [string, string]; rows: [label: string, figure: string, bill: Bill][] }) {
  return (
    <table class="bills">
      <thead>
        <tr>
          {[...props.headings, "Machine-seconds", "Cost"].map((heading) => (
            <th key={heading}>{heading}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {props.rows.map(([label, figure, bill]) => (
          <tr key={label}>
            <th scope="row">{label}</th>
            <td>{figure}</td>
            <td>{words.describeMachineSeconds(bill.machineSeconds)}</td>
            <td>{words.describeDollars(bill)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function UsagePage() {
  const [period, setPeriod] = useState<keyof typeof PERIODS>("this month");
  const polled = usePolling(() => api.usage(PERIODS[period]), [period], SLOW_PERIOD_MS);
  const usage = polled.value;
  return (
    <>
      <div class="heading">
        <Title text="Usage" />
        <div class="end">
          <Choices
            label="Period"
            values={Object.keys(PERIODS) as (typeof period)[]}
            value={period}
            onChoose={(chosen: typeof period) => setPeriod(chosen)}
          />
        </div>
      </div>
      <ReadFailure {...polled} />
      {usage && (
        <p class="reason">
          Since {usage.since} (UTC): {count(usage.totals.all.jobs, "job")},{" "}
          {words.describeBill(usage.totals.all)}
        </p>
      )}
      {(usage ? words.totalTables(usage.totals) : []).map(
        ([heading, totals]) =>
          totals.length > 0 && (
            <div key={heading} class="card">
              <Bills
                headings={[heading, "Jobs"]}
                rows={totals.map((total) => [total.label, String(total.jobs), total])}
              />
            </div>
          ),
      )}
    </>
  );
}

/** A cluster's jobs, each of which opens to its receipt. */
export function Jobs({ name, id }: { name: string; id?: string }) {
  const [shown, setShown] = useState(FIRST_SHOWN);
  const read = () => take(api.jobs(name, { id, estimates: false }, Math.min(shown + 1, 100)), shown + 1);
  const { value: jobs = [] } = usePolling(read, [shown]);
  const [opened, setOpened] = useState<string>();
  if (jobs.length === 0) return null;
  return (
    <Card title="Jobs">
      <ul class="rows">
        {jobs.slice(0, shown).map((job) => (
          <li key={job.startedAt}>
            <details name="job" onToggle={(event) => event.currentTarget.open && setOpened(job.startedAt)}>
              <summary>
                <Time at={job.startedAt} /> {job.prefixes[0]?.name}: {words.describeSeconds(job.seconds)},{" "}
                {words.describeBill(job)}
              </summary>
              <dl class="facts">
                {words.receiptFacts(job).map(([label, text]) => (
                  <div key={label}>
                    <dt class="muted">{label}</dt>
                    <dd>{text}</dd>
                  </div>
                ))}
              </dl>
              {opened === job.startedAt && <Estimates job={job} />}
            </details>
          </li>
        ))}
      </ul>
      <ShowOlder read={jobs.length} shown={shown} onShow={setShown} label="Show older jobs" />
    </Card>
  );
}

function Estimates({ job }: { job: Receipt }) {
  const { value: estimates = [] } = usePolling(() => api.estimates(job), [job.endedAt, job.settled], HOUR);
  if (estimates.length === 0) return null;
  return (
    <Bills
      headings={["Estimate for", "Time"]}
      rows={estimates.map((each) => [
        words.describeSetting(each, job),
        words.describeSeconds(each.seconds),
        each,
      ])}
    />
  );
}
