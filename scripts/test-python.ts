import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { DASKS, environment, TESTS } from "./environments.ts";

const MARKERS = { newest: { quick: "not long", long: "long", full: "" }[TESTS], oldest: "every_dask" };
const NO_TEST_SELECTED = 5;
const TOOLS = "tests/tools";
/** These tests mostly wait for boots, so several run at once. */
const OVERLAPPED = ["--numprocesses", "4", "--maxschedchunk", "1"];

const statuses: (number | null)[] = [];

function pytest(title: string, python: string, options: string[]): void {
  console.log(`The Python package, ${title}`);
  const { status } = spawnSync(python, ["-m", "pytest", "--quiet", ...options], {
    cwd: fileURLToPath(new URL("../python", import.meta.url)),
    stdio: "inherit",
  });
  statuses.push(status);
}

// Runs the Python package's tests against the built CLI. Arguments go to pytest.
const given = process.argv.slice(2);
const paths = given.filter((argument) => argument.startsWith("tests"));
const isOfTools = (argument: string) => argument.startsWith(TOOLS);

if (paths.length === 0 || !paths.every(isOfTools)) {
  const options = given.filter((argument) => !isOfTools(argument));
  for (const name of DASKS)
    pytest(`on the ${name} Dask`, await environment(name), ["-m", MARKERS[name], ...options]);
}
if (paths.length === 0 ? TESTS !== "quick" : paths.some(isOfTools)) {
  const options = given.filter((argument) => isOfTools(argument) || !paths.includes(argument));
  const chosen = paths.length === 0 ? [TOOLS, ...options] : options;
  const [python, ctl] = await Promise.all([environment("libraries"), environment("ctl")]);
  process.env.CTL_PYTHON = ctl;
  pytest("with the tools that people use", python, [...OVERLAPPED, ...chosen]);
}
// One environment may have none of the chosen tests, but not all.
const ran = statuses.filter((status) => status !== NO_TEST_SELECTED);
process.exitCode = ran.length > 0 && ran.every((status) => status === 0) ? 0 : 1;
