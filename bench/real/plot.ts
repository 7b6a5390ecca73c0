import { BASELINES, SETTINGS, WORKLOAD_NAMES, workloadsIn } from "./cases.ts";
import { billOf, countOverTime, present, type Result, resultOf } from "./results.ts";

const PANEL = { width: 132, height: 58 };
const CELL = { width: 146, height: 104 };
const MARGIN = { left: 104, top: 88 };

// Its own background keeps it legible where the page's theme is not the system's.
const STYLE = `
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d1d9e0; --theirs: #c2570c; --ours: #0969da }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --rule: #3d444d; --theirs: #f0883e; --ours: #4493f8 }
}
text { font: 12px system-ui, sans-serif; fill: var(--ink) }
.paper { fill: var(--paper) } .name { font-weight: 600 } .faint { font-size: 11px; fill: var(--faint) }
.end { text-anchor: end } .rule { stroke: var(--rule); fill: none }
.theirs { fill: var(--theirs) } .ours { fill: var(--ours) } .key { fill: var(--faint) } .billed { opacity: 0.35 }
.done { stroke: var(--ink); stroke-dasharray: 3 2 }`;

const text = (x: number, y: number, classes: string, message: string | number) =>
  `<text x="${x}" y="${y}" class="${classes}">${message}</text>`;

const escaped = (name: string) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** Machines over time: a row for each workload, on one scale, and a column for each setting. */
export function plot(results: Result[]): string {
  const workloads = workloadsIn(results);
  const settings = present(results, SETTINGS);
  const width = MARGIN.left + Math.max(4, settings.length) * CELL.width;
  const height = MARGIN.top + workloads.length * CELL.height - 16;
  const leftOf = (column: number) => MARGIN.left + column * CELL.width;
  const heads = settings.flatMap((setting, column) => [
    text(leftOf(column), 46, "faint", BASELINES.includes(setting) ? "Dask Adaptive" : "dask-autoscaler"),
    text(leftOf(column), 61, "name", setting),
  ]);
  const rows = workloads.flatMap((workload, row) => {
    const top = MARGIN.top + row * CELL.height;
    const cases = results.filter((result) => result.workload === workload);
    const scale = {
      seconds: 60 * Math.ceil(Math.max(...cases.flatMap(billedSpans).map(([, to]) => to)) / 60),
      machines: Math.max(
        ...cases.flatMap((one) => countOverTime(billedSpans(one))).map(([, count]) => count),
      ),
    };
    const panels = settings.flatMap((setting, column) => {
      const result = resultOf(results, workload, setting);
      return result ? `<g transform="translate(${leftOf(column)} ${top})">${panel(result, scale)}</g>` : [];
    });
    return [
      // A trace's name is too long for the margin.
      text(
        10,
        top + (WORKLOAD_NAMES.includes(workload) ? PANEL.height / 2 + 4 : -18),
        "name",
        escaped(workload),
      ),
      text(MARGIN.left - 5, top + 8, "faint end", scale.machines),
      text(MARGIN.left - 5, top + PANEL.height, "faint end", 0),
      ...panels,
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" role="img">`,
    "<title>Machines over time, for each workload and autoscaler</title>",
    `<style>${STYLE}</style>`,
    `<rect class="paper" width="${width}" height="${height}" rx="6"/>`,
    ...legend(),
    ...heads,
    ...rows,
    "</svg>\n",
  ].join("\n");
}

const legend = () => [
  text(10, 20, "name", "Machines over time"),
  '<rect class="key" x="160" y="10" width="12" height="12"/>',
  text(177, 20, "", "joined"),
  '<rect class="key billed" x="232" y="10" width="12" height="12"/>',
  text(249, 20, "", "billed, but booting or gone"),
  '<path class="done" d="M430 9v14"/>',
  text(437, 20, "", "job done"),
  text(510, 20, "faint", "time / billed machine-seconds"),
];

const billedSpans = ({ machines, cloud }: Result): [number, number][] =>
  machines.map(({ launched, ended }) => [launched, Math.max(ended, launched + cloud.minimumBilledSeconds)]);

function panel(result: Result, scale: { seconds: number; machines: number }): string {
  const x = (seconds: number) => ((PANEL.width * seconds) / scale.seconds).toFixed(1);
  const y = (machines: number) => (PANEL.height * (1 - machines / scale.machines)).toFixed(1);
  const side = BASELINES.includes(result.setting) ? "theirs" : "ours";
  const area = (classes: string, spans: [number, number][]) => {
    const steps = countOverTime(spans).map(([at, count]) => `H${x(at)}V${y(count)}`);
    return `<path class="${classes}" d="M0 ${PANEL.height}${steps.join("")}Z"/>`;
  };
  const joinedSpans = result.machines.flatMap(({ joined, ended }): [number, number][] =>
    joined === undefined ? [] : [[joined, ended]],
  );
  return [
    area(`${side} billed`, billedSpans(result)),
    area(side, joinedSpans),
    `<path class="rule" d="M0 0V${PANEL.height}H${PANEL.width}"/>`,
    `<path class="done" d="M${x(result.seconds)} 0V${PANEL.height}"/>`,
    text(0, -6, "", `${result.seconds.toFixed(0)} s / ${billOf(result).toFixed(0)}`),
    text(0, PANEL.height + 12, "faint", 0),
    text(PANEL.width, PANEL.height + 12, "faint end", `${scale.seconds / 60} min`),
  ].join("");
}
