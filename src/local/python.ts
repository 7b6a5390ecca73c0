import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { hasCode, randomId } from "../shared/system.ts";

const run = promisify(execFile);
const PYTHONS = ["python3", "python"];

/** The interpreter's own path, so that a shim or a later change of PATH makes no difference. */
async function resolvePython(command: string, module: string): Promise<string | undefined> {
  const probe = `import importlib.util as u, sys; assert u.find_spec("${module}"); print(sys.executable)`;
  return run(command, ["-c", probe]).then(
    ({ stdout }) => stdout.trim(),
    () => undefined,
  );
}

async function firstOnPath(module: string): Promise<string | undefined> {
  for (const command of PYTHONS) {
    const python = await resolvePython(command, module);
    if (python) return python;
  }
  return undefined;
}

/** The Python that workers run under. */
export async function daskPython(say: (message: string) => void): Promise<string> {
  const chosen = process.env.DASK_AUTOSCALER_PYTHON;
  if (!chosen) return (await firstOnPath("distributed")) ?? privatePython("dask", ["distributed"], say);
  const python = await resolvePython(chosen, "distributed");
  if (python) return python;
  throw new Error(
    `DASK_AUTOSCALER_PYTHON: ${chosen} is not a Python with Dask; run "${chosen} -m pip install distributed", or unset it`,
  );
}

export type Installer = (python: string, requirements: string[]) => Promise<unknown>;

const pip: Installer = (python, requirements) =>
  run(python, ["-m", "pip", "install", "--quiet", ...requirements]);

/** A virtual environment in the user's cache folder, made once for each list of requirements. */
export async function privatePython(
  name: string,
  requirements: string[],
  say: (message: string) => void,
  install = pip,
) {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "dask-autoscaler");
  const digest = createHash("sha256").update(requirements.join("\n")).digest("hex");
  const link = join(cache, `${name}-${digest.slice(0, 8)}`);
  const python = join(link, "bin", "python");
  if (existsSync(python)) return python;

  const base = await firstOnPath("venv");
  if (!base) throw new Error("there is no Python 3 on PATH; install Python 3.10 or later");
  say(`Installing ${requirements.join(", ")} into ${link} (once)`);
  // The link appears only when the environment is whole, so a broken-off install is never used.
  const folder = `${link}.${randomId()}`;
  mkdirSync(cache, { recursive: true });
  try {
    await run(base, ["-m", "venv", folder]);
    await install(join(folder, "bin", "python"), requirements);
    if (!existsSync(python)) rmSync(link, { force: true });
    symlinkSync(folder, link);
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    if (!hasCode(error, "EEXIST")) throw error;
  }
  return python;
}
