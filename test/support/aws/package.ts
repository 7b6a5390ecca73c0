import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { unzipSync } from "fflate";

export const ROOT = join(import.meta.dirname, "../../..");
export const FUNCTIONS = ["policy", "reconcile", "sweep", "interruption", "guard"];
const INPUTS = [
  "serverless.yml",
  "package.json",
  "package-lock.json",
  "infra",
  "functions",
  "src",
  "python/dask_autoscaler/plugin.py",
  "scripts",
];
const TEMPLATE = "cloudformation-template-update-stack.json";

/** Fills a folder with what the deploy's scripts need. `edit` may change its serverless.yml. */
export function copyProject(copy, edit = (serviceFile) => serviceFile) {
  for (const input of [...INPUTS, "docs/policy.schema.json"])
    fs.cpSync(join(ROOT, input), join(copy, input), { recursive: true });
  fs.symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  fs.writeFileSync(join(copy, "serverless.yml"), edit(fs.readFileSync(join(ROOT, "serverless.yml"), "utf8")));
}

/** Bundling takes seconds, and no setting changes its result. This gives a copy the bundles of `packaged`. */
export async function reuseBundles(copy) {
  fs.cpSync(join((await packaged()).folder, "zips"), join(copy, "dist/functions"), { recursive: true });
  fs.writeFileSync(join(copy, "scripts/build-functions.mjs"), "");
}

/** Settings under which a Node program's every connection fails, and is noted in a file. */
export const offline = (attempts) => ({
  NODE_OPTIONS: `--require ${JSON.stringify(join(import.meta.dirname, "no-network.cjs"))}`,
  NETWORK_ATTEMPTS: attempts,
});

/** Runs `npm run package` offline in a copy of the project, which `use` may read before it is removed. */
export async function packageCopy(args, use, edit = undefined) {
  const copy = fs.mkdtempSync(join(tmpdir(), "dask-autoscaler-package-"));
  try {
    copyProject(copy, edit);
    if (args.length > 0) await reuseBundles(copy);
    const attempts = join(copy, "attempts");
    fs.writeFileSync(attempts, "");
    const env = {
      ...process.env,
      HOME: copy,
      ...offline(attempts),
      npm_config_update_notifier: "false",
    };
    await promisify(execFile)("npm", ["run", "--ignore-scripts", "package", "--", ...args], {
      cwd: copy,
      env,
    });
    const template = JSON.parse(fs.readFileSync(join(copy, ".serverless", TEMPLATE), "utf8"));
    return await use({ copy, template, attempts: fs.readFileSync(attempts, "utf8") });
  } finally {
    fs.rmSync(copy, { recursive: true });
  }
}

function digestOfInputs() {
  const hash = createHash("sha256");
  const add = (path) => {
    if (!fs.statSync(path).isDirectory()) return hash.update(path).update(fs.readFileSync(path));
    for (const entry of fs.readdirSync(path)) add(join(path, entry));
  };
  for (const input of INPUTS) add(join(ROOT, input));
  return hash.digest("hex").slice(0, 16);
}

/** The default package, with each function's bundle unzipped. Test files share it until a source changes. */
export async function packaged() {
  const folder = join(ROOT, "dist/test-packages", digestOfInputs());
  if (!fs.existsSync(folder)) {
    await packageCopy([], ({ copy, template, attempts }) => {
      const draft = `${folder}.${process.pid}`;
      const files = { "template.json": JSON.stringify(template, null, 2), attempts };
      for (const name of FUNCTIONS) {
        const zip = fs.readFileSync(join(copy, "dist/functions", `${name}.zip`));
        files[`zips/${name}.zip`] = zip;
        for (const [path, bytes] of Object.entries(unzipSync(zip))) files[join(name, path)] = bytes;
      }
      for (const [path, content] of Object.entries(files)) {
        fs.mkdirSync(join(draft, path, ".."), { recursive: true });
        fs.writeFileSync(join(draft, path), content);
      }
      // Another test file may have been quicker.
      return fs.promises.rename(draft, folder).catch(() => fs.rmSync(draft, { recursive: true }));
    });
  }
  return { folder, template: JSON.parse(fs.readFileSync(join(folder, "template.json"), "utf8")) };
}
