import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Tap } from "./network.ts";

/** Every guest has the size of this type. */
export const INSTANCE_TYPE = { name: "t2.small", vcpus: 1, memoryMib: 2048 };

/** The steps of a boot, each with the console line that ends it. */
export const STEPS = {
  system: /running 'modules:final'/,
  "secrets, Docker, login": /Login Succeeded/,
  pull: /amazonaws\.com\/dask:1\s*$/,
  install: /dask-autoscaler: your code took/,
  Dask: /Registered to:|Scheduler at:/,
};

/** A host can offer /dev/kvm without the processor's support, and a guest then hangs in its first second. */
const HAS_KVM = /\b(vmx|svm)\b/.test(readFileSync("/proc/cpuinfo", "utf8"));

interface Folders {
  image: string;
  folder: string;
}

export interface Boot {
  id: string;
  /** For each step that it finished. */
  seconds: Record<string, number>;
  poweredOff: boolean;
}

/** cloud-init's NoCloud source, which gives the user data byte for byte. */
async function serveSeed(id: string, userData: Buffer) {
  const files: Record<string, string | Buffer> = {
    "/meta-data": `instance-id: ${id}`,
    "/user-data": userData,
  };
  const server = createServer(({ url = "" }, response) => response.end(files[url] ?? ""));
  await once(server.listen(0, "10.0.0.1"), "listening");
  return { server, url: `http://10.0.0.1:${(server.address() as { port: number }).port}/` };
}

/** A QEMU virtual machine. Its console goes to `ID.log` in `folder`, and its disks are forgotten with it. */
export async function startGuest({ image, folder }: Folders, id: string, tap: Tap, userData: Buffer) {
  const seed = await serveSeed(id, userData);
  const store = join(folder, "instance-store");
  writeFileSync(store, "", { flag: "a" });
  truncateSync(store, 8 * 2 ** 30);
  const kernelLine = [
    "root=/dev/nvme0n1 rw console=ttyS0 quiet systemd.show_status=1 net.ifnames=0 no_timer_check panic=-1",
    // These save an emulated core much time.
    "lsm=capability mitigations=off cryptomgr.notests init_on_alloc=0 norandmaps",
    `systemd.setenv=ADDRESS=${tap.address} ds=nocloud;s=${seed.url}`,
  ];
  const disk = (name: string, file: string) =>
    `if=none,id=${name},format=raw,snapshot=on,file=${file.replaceAll(",", ",,")}`;
  const qemu = spawn("qemu-system-x86_64", [
    ...["-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"],
    ...(HAS_KVM ? ["-accel", "kvm", "-accel", "tcg"] : []),
    // QEMU 7.2's cmpxchg16b can corrupt the flags, which now and then crashes the kernel.
    ...["-cpu", "Nehalem,-cx16", "-smp", `${INSTANCE_TYPE.vcpus}`, "-m", `${INSTANCE_TYPE.memoryMib}`],
    ...["-monitor", `tcp:127.0.0.1:${4000 + tap.number},server=on,wait=off`],
    ...["-kernel", join(image, "kernel"), "-append", kernelLine.join(" "), "-device", "virtio-rng-pci"],
    ...["-drive", disk("root", join(image, "disk")), "-device", "nvme,drive=root,serial=root"],
    // QEMU's NVMe disks cannot be given EC2's model name, but its SCSI disks can.
    ...["-drive", disk("store", store), "-device", "virtio-scsi-pci"],
    ...["-device", "scsi-hd,drive=store,product=Instance Storage"],
    ...["-netdev", `tap,id=vpc,ifname=${tap.name},script=no,downscript=no`],
    ...["-device", `virtio-net-pci,netdev=vpc,mac=${tap.mac},romfile=`],
  ]);

  const boot: Boot = { id, seconds: {}, poweredOff: false };
  const startedAt = Date.now();
  let stepAt = startedAt;
  let screen = "";
  for (const stream of [qemu.stdout, qemu.stderr])
    createInterface(stream).on("line", (line) => {
      screen += `${line}\n`;
      appendFileSync(join(folder, `${id}.log`), `${((Date.now() - startedAt) / 1000).toFixed(1)} ${line}\n`);
      boot.poweredOff ||= line.includes("reboot: Power down");
      const [step] = Object.entries(STEPS).find(([, end]) => end.test(line)) ?? [];
      if (!step || step in boot.seconds) return;
      boot.seconds[step] = Math.round((Date.now() - stepAt) / 1000);
      stepAt = Date.now();
    });

  return {
    boot,
    screen: () => screen,
    ended: once(qemu, "close").then(() => void seed.server.close()),
    /** As EC2 does when it terminates an instance. A guest does not hear it early in its boot, so it is repeated. */
    pressPowerButton() {
      const monitor = connect(4000 + tap.number, "127.0.0.1").on("error", () => {});
      const press = () => monitor.write("system_powerdown\n");
      const again = setInterval(press, 20_000);
      monitor.on("close", () => clearInterval(again)).resume();
      press();
    },
    kill: () => void qemu.kill("SIGKILL"),
  };
}
