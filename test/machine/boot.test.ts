import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { CreateSecretCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { PutParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
import { expect, test } from "vitest";
import { DaskScheduler } from "../../src/dask/scheduler.ts";
import { emulatorClient } from "../../src/local/table.ts";
import { readConsoleTail } from "../../src/shared/console-tail.ts";
import { deploy, runningIn } from "../support/aws/deployment.ts";
import { TABLE } from "../support/aws/emulators.ts";
import { eventually } from "../support/basics.ts";
import { certificates, tlsScheduler, tlsSession } from "../support/certificates.ts";
import { realScheduler } from "../support/dask.ts";
import { SHAPE, schedulerAnswering, shellcheck, standInMachine, userData } from "./machine.ts";

const AWKWARD = `it's "quoted", $(touch ran) \`touch ran\` $HOME \\ * é\nsecond line\n\n`;
const ON_LOOPBACK = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"];

async function storeSecrets(endpoint, secrets) {
  for (const [reference, value] of Object.entries(secrets)) {
    const [store, Name] = reference.split(":");
    if (store === "ssm")
      await new SSMClient({ endpoint }).send(
        new PutParameterCommand({ Name, Value: value, Type: "SecureString" }),
      );
    else
      await new SecretsManagerClient({ endpoint }).send(
        new CreateSecretCommand({ Name, SecretString: value }),
      );
  }
}

test("launched user data joins a TLS scheduler with the exact environment, and powers off once retired", {
  tags: "long",
}, async () => {
  const { paths, pems } = certificates();
  const [aws, { address }] = await Promise.all([deploy(), tlsScheduler(paths)]);
  const tls = {
    ca: "ssm:/dask-autoscaler/ca",
    cert: "ssm:/dask-autoscaler/cert",
    key: "secretsmanager:dask-autoscaler/key",
  };
  const password = `hunter2 ${AWKWARD}`;
  const secrets = {
    [tls.ca]: pems.ca,
    [tls.cert]: pems.cert,
    [tls.key]: pems.key,
    "ssm:/dask-autoscaler/db": password,
  };
  await storeSecrets(aws.emulators.direct.moto, secrets);
  const machine = standInMachine();
  const registry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
  const api = aws.apiAs("ada");
  const created = await api.put("secure", {
    scheduler: { address, tls },
    worker: {
      ...{ processes: 2, threads: 1, memory: "1GiB", image: `${registry}/dask:1`, args: ON_LOOPBACK },
      env: {
        NOTE: AWKWARD,
        FLAGS: { secret: "ssm:/dask-autoscaler/db" },
        DASK_TEMPORARY_DIRECTORY: machine.home,
      },
      resources: { GPU: 1, licence: 0.5 },
    },
    machine: { instanceTypes: ["m5.large"], bootstrap: ['echo "it\'s $(id -u)" > bootstrapped'] },
    scaling: { mode: "fixed", size: "1 machine" },
  });
  expect(created.status).toBe(201);
  const [{ InstanceId: id }] = await eventually(async () => {
    expect(await runningIn(aws.ec2)).toHaveLength(1);
    return runningIn(aws.ec2);
  });

  const { params } = aws.callsOf("CreateLaunchTemplate")[0];
  expect(params["LaunchTemplateData.NetworkInterface.1.AssociatePublicIpAddress"]).toBe("false");
  const script = Buffer.from(params["LaunchTemplateData.UserData"], "base64").toString();
  expect(shellcheck(script)).toEqual({ status: 0, stdout: "" });
  const { ended, log } = machine.boot(script, { instanceId: id, secrets });
  await eventually(async () => expect((await api.status("secure")).workers, log()).toBe(2));

  const { py } = tlsSession(address, paths);
  const workers = Object.entries(await py("client.scheduler_info()['workers']"));
  expect(workers.map(([, { name }]) => name).sort()).toEqual([`${id}-0`, `${id}-1`]);
  for (const [at, worker] of workers) {
    // The address by which the machine reaches its scheduler, whatever others it has.
    expect(at).toMatch(/^tls:\/\/127\.0\.0\.1:/);
    expect(worker).toMatchObject({ nthreads: 1, memory_limit: 2 ** 30, resources: { GPU: 1, licence: 0.5 } });
  }
  const seen = await py("client.submit(eval, 'dict(__import__(\"os\").environ)').result()");
  expect(seen).toMatchObject({ NOTE: AWKWARD, FLAGS: password, AWS_DEFAULT_REGION: "us-east-1" });
  expect(existsSync(join(machine.home, "ran"))).toBe(false);
  expect(readFileSync(join(machine.home, "bootstrapped"), "utf8")).toMatch(/^it's [1-9]\d*\n$/);
  expect(machine.calls()).toContainEqual([
    "docker",
    "login",
    "--username",
    "AWS",
    "--password-stdin",
    registry,
  ]);
  expect(machine.calls().flat()).not.toContain("poweroff");

  await api.patch("secure", { scaling: { size: 0 } });
  expect(await ended, log()).toBe(0);
  expect(machine.calls().at(-1)).toEqual(["poweroff", "--force"]);
  await eventually(async () => expect(await runningIn(aws.ec2)).toEqual([]));

  const table = await emulatorClient(aws.emulators.direct.dynamo).send(new ScanCommand({ TableName: TABLE }));
  const sent = aws.emulators.calls.map((call) => call.params);
  const atRest = JSON.stringify([
    script,
    log(),
    machine.calls(),
    table.Items,
    sent,
    aws.functions.reconcile.lines,
  ]);
  for (const secret of ["hunter2", pems.key.split("\n")[2]]) expect(atRest).not.toContain(secret);
});

test("a command without an image runs on the machine itself", async () => {
  const { address } = await realScheduler();
  const machine = standInMachine();
  const worker = {
    command: [machine.dask, "worker"],
    args: ON_LOOPBACK,
    env: { DASK_TEMPORARY_DIRECTORY: machine.home },
  };
  const { ended, log } = machine.boot(userData({ scheduler: { address }, worker }));
  const scheduler = new DaskScheduler(address);
  const joined = await eventually(async () => {
    const { workers } = await scheduler.observe({ horizonMs: 1000 });
    expect(workers, log()).toMatchObject([{ name: "i-0abc" }]);
    return workers[0].address;
  });
  await scheduler.close([joined]);
  expect(await ended).toBe(0);
  scheduler.disconnect();
  expect(machine.calls().map(([program]) => program)).toEqual(["cloud-init", "poweroff"]);
});

test.each([
  ["machine.bootstrap", { machine: { bootstrap: ["false", "true"] } }],
  ["machine.bootstrap", { machine: { bootstrap: ["echo 'unclosed"] } }],
  ["worker.env", { worker: { env: { TOKEN: { secret: "ssm:/missing" } } } }],
  [
    "worker.image",
    { worker: { image: "123456789012.dkr.ecr.us-east-1.amazonaws.com/dask" } },
    ["aws", "ecr"],
  ],
])("a failure at %s powers the machine off, and its log names the step", async (step, policy, failing) => {
  const machine = standInMachine();
  const { ended, log } = machine.boot(userData(policy), { failing });
  expect(await ended).not.toBe(0);
  expect(log()).toContain(`at: ${step}`);
  expect(readConsoleTail(log()).cause?.text).toMatch(
    new RegExp(`^the step ${step} failed with exit code [12]$`),
  );
  expect(machine.calls().at(-1)).toEqual(["poweroff"]);
});

test("bootstrap lines have a HOME, which cloud-init does not set", async () => {
  const bootstrap = ['echo "home is $HOME"', "false"];
  const { ended, log } = standInMachine().boot(userData({ machine: { bootstrap } }), {}, {});
  await ended;
  expect(log()).toContain("home is /");
});

test.each([
  ["a pull that fails", { failing: ["docker", "pull"], failures: 1 }],
  ["a login that fails", { failing: ["docker", "login"], failures: 1 }],
  ["ten throttled tries at each call to AWS", { throttled: 10 }],
])("a boot outlasts %s", async (_, world) => {
  const image = "123456789012.dkr.ecr.us-east-1.amazonaws.com/dask";
  const { ended, log } = standInMachine().boot(
    userData({
      scheduler: { address: await schedulerAnswering() },
      worker: { command: ["/bin/true"], image, env: { A: { secret: "ssm:/a" } } },
    }),
    { secrets: { "ssm:/a": "hunter2" }, ...world },
  );
  expect(await ended, log()).toBe(0);
});

test("shellcheck passes user data and the installer, and can fail", async () => {
  expect(shellcheck(userData({}))).toEqual({ status: 0, stdout: "" });
  const fullest = userData({ worker: { pip: ["a"], conda: ["b"] } }, { role: "scheduler", gpu: true });
  expect(shellcheck(fullest)).toEqual({ status: 0, stdout: "" });
  const beside = userData({ scheduler: { worker: true } }, { role: "scheduler" });
  expect(shellcheck(beside)).toEqual({ status: 0, stdout: "" });
  expect(shellcheck(readFileSync("infra/machine/install.sh"))).toEqual({ status: 0, stdout: "" });
  expect(shellcheck(`${userData({})}\nrm $1\n`).stdout).toContain("SC2086");
});

test("a scheduler's machine runs the real one from the workers' command, and powers off when it is killed", async () => {
  const machine = standInMachine();
  // The last of a repeated flag holds, so this takes a free port on loopback.
  const free = "--host 127.0.0.1 --port 0 --dashboard-address 127.0.0.1:0 --pid-file pid";
  const dask = join(machine.home, "dask");
  writeFileSync(dask, `#!/bin/sh\necho "given $*"\nexec ${machine.dask} "$@" ${free}\n`, { mode: 0o755 });
  const { paths, pems } = certificates();
  const tls = { ca: "ssm:/ca", cert: "ssm:/cert", key: "ssm:/key" };
  const secrets = Object.fromEntries(Object.entries(tls).map(([part, name]) => [name, pems[part]]));
  const worker = { command: [dask, "worker", "--no-nanny"], env: { DASK_TEMPORARY_DIRECTORY: machine.home } };
  const { ended, log } = machine.boot(userData({ scheduler: { tls }, worker }, { role: "scheduler" }), {
    secrets,
  });

  const address = await eventually(() => /Scheduler at:\s+(tls:\S+)/.exec(log())[1]);
  expect(log()).toMatch(
    /given scheduler --tls-ca-file .* --protocol tls --port 8786 --dashboard-address :8787\n/,
  );
  expect(await tlsSession(address, paths).py("client.status")).toBe("running");
  process.kill(Number(readFileSync(join(machine.home, "pid"))), "SIGKILL");
  await ended;
  expect(readConsoleTail(log()).cause?.text).toBe("the scheduler was killed by signal 9");
  expect(machine.calls().at(-1)).toEqual(["poweroff"]);
});

test.each([
  ["in a container", {}],
  ["on the machine", { command: ["dask", "worker"] }],
])("a scheduler's worker gets half of its machine %s, and ends without it", async (_, software) => {
  const machine = standInMachine();
  writeFileSync(join(machine.home, "bin/hostname"), "#!/bin/sh\necho 127.0.0.7 172.17.0.1\n", {
    mode: 0o755,
  });
  const dask = `#!/bin/sh
echo "given $*, spilling $DASK_DISTRIBUTED__WORKER__MEMORY__MAX_SPILL, scored $(/bin/cat /proc/self/oom_score_adj)"
[ "$1" = worker ] && exit 3
exec /bin/sleep 600\n`;
  for (const folder of ["bin", "image"])
    writeFileSync(join(machine.home, folder, "dask"), dask, { mode: 0o755 });
  const policy = { scheduler: { worker: true }, worker: { ...software, args: ["--preload", "$mine"] } };
  const { log } = machine.boot(userData(policy, { role: "scheduler" }, { ...SHAPE, threads: 4 }));

  await eventually(() => expect(log()).toMatch(/the scheduler's worker exited with code 3/));
  await eventually(() => expect(log()).toMatch(/given scheduler .*spilling , scored (?!1000)/));
  const [, given, scored] = /given worker (.*), spilling \d+, scored (-?\d+)/.exec(log());
  expect(given).toBe(
    `--death-timeout 60 --nworkers 1 --nthreads 2 --memory-limit ${2 ** 29} --preload $mine tcp://127.0.0.7:8786 --name i-0abc`,
  );
  const container = machine.calls().find((call) => call.includes("--name") && call.includes("run"));
  if (software.command) expect(scored).toBe("1000");
  else expect(container.join(" ")).toContain(`--memory ${1.25 * 2 ** 29} --oom-score-adj 1000`);
  expect(machine.calls()).not.toContainEqual(["poweroff"]);
});

test("a GPU machine gives its container the devices, and dask cuda worker one for each process", async () => {
  const machine = standInMachine();
  for (const path of ["image/dask", "bin/nvidia-smi", "bin/nvidia-ctk"]) machine.standIn(path);
  const address = await schedulerAnswering();
  const worker = { image: "rapids", command: ["dask", "cuda", "worker"], processes: 2 };
  const data = userData({ scheduler: { address }, worker }, { gpu: true }, { ...SHAPE, processes: 2 });
  const { ended, log } = machine.boot(data);
  expect(await ended, log()).toBe(0);
  const lines = machine.calls().map((words) => words.join(" "));
  expect(lines.at(-3)).toMatch(
    /^docker run .* --gpus all .* --env CUDA_VISIBLE_DEVICES=0,1 --rm rapids dask/,
  );
  expect(lines.at(-2)).toBe(
    `dask cuda worker ${address} --name i-0abc --death-timeout 60 --nthreads 1 --memory-limit ${2 ** 30}`,
  );
});

test("a GPU machine whose AMI has no working driver says so, and runs its workers without the devices", async () => {
  const machine = standInMachine();
  for (const path of ["image/dask", "bin/nvidia-smi"]) machine.standIn(path);
  const data = userData({ scheduler: { address: await schedulerAnswering() } }, { gpu: true });
  const { ended, log } = machine.boot(data, { failing: ["nvidia-smi", "-L"] });
  expect(await ended, log()).toBe(0);
  expect(log()).toContain("no GPU");
  expect(machine.calls().flat()).not.toContain("--gpus");
});
