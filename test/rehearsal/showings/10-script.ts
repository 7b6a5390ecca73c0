import { expect, test } from "vitest";
import { tempFolder } from "../../support/basics.ts";
import { commandLine } from "../../support/command.ts";
import { INSTANCE_TYPE } from "../guest.ts";
import { rehearsal } from "../rehearsal.ts";
import { laptopSession } from "../synced.ts";

const JOB = `
import sys
from distributed import Client
import helper
print(*Client(timeout=300).submit(helper.report).result()[:3], *sys.argv[1:])
sys.exit(4)
`;
const SUBMIT = `
import os
submit(sys.argv[2], ["a  b"], name=NAME, detach=True, **json.loads(sys.argv[3]))
os._exit(0)
`;

test("a detached script runs to its end once its venv is gone, and is read after its cluster has", async () => {
  const scene = await rehearsal();
  const { py, keywords: usual } = await laptopSession(scene);
  const { n_workers, tunnel, args, ...own } = usual;
  const keywords = {
    ...own,
    policy: { worker: { args } },
    maximum: 1,
    scheduler_instance_type: INSTANCE_TYPE.name,
    scheduler_worker: true,
  };
  const text = JSON.stringify;
  await py(`laptop = Laptop(Path(${text(tempFolder())}))
write(laptop.work, {"job.py": ${text(JOB)}})
laptop.run("nightly", ${text(SUBMIT)}, laptop.work / "job.py", ${text(text(keywords))}, timeout=1800)
laptop.lose()`);

  const command = commandLine({ url: process.env.DASK_AUTOSCALER_URL });
  expect(await command.run("wait nightly")).toMatchObject({ code: 4 });
  await scene.untilAllAreOff();
  expect((await scene.api.get("nightly")).status).toBe(404);
  expect((await command.run("logs nightly script")).stdout).toBe("1.15.0 forty-two 1.2 a  b\n");
  const { jobs } = await command.json("usage nightly");
  expect(jobs).toMatchObject([{ settled: true, prefixes: [{ name: "report", tasks: 1 }] }]);
  expect(jobs[0].machineSeconds).toBeGreaterThan(0);
  await scene.aws.quiesce();
  expect(await scene.aws.leftovers()).toEqual([]);
});
