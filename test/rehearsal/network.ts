import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer, type NetConnectOpts, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { onTestFinished } from "vitest";

// Both are in the range that Docker's bridge takes, and outside the guests' own subnet.
export const SERVICES = "172.17.0.10";
export const SCHEDULER = "172.17.0.20";
const AWS_PORT = 4566;

export const ip = (line: string) => void execFileSync("ip", line.split(" "));

/** Makes the bridge that guests join. It leads only to this process's servers. */
export function makeNetwork(): void {
  if (Object.keys(networkInterfaces()).length > 0)
    throw new Error("a showing needs an empty network namespace; start it with `npm run rehearse`");
  ip("link set lo up");
  ip("link add vpc type bridge");
  // A bridge otherwise takes the address of one of its ports, and changes it as guests come and go.
  ip("link set vpc address 02:00:00:00:00:01 up");
  for (const address of ["10.0.0.1/24", SERVICES, SCHEDULER]) ip(`address add ${address} dev vpc`);
}

export type Tap = ReturnType<typeof addTap>;

export function addTap(number: number) {
  const name = `tap${number}`;
  ip(`tuntap add ${name} mode tap`);
  ip(`link set ${name} master vpc up`);
  return {
    number,
    name,
    address: `10.0.0.${number + 10}`,
    mac: `02:00:00:00:01:${number.toString(16).padStart(2, "0")}`,
  };
}

/** Drops what the scheduler sends to a guest, until the function that it returns is called. */
export function cutOff(address: string): () => void {
  const rule = `from ${SCHEDULER} to ${address} blackhole`;
  ip(`rule add ${rule}`);
  return () => ip(`rule delete ${rule}`);
}

/** Lets guests reach the emulators, which listen on loopback. */
export const serveAws = (endpoint: string) =>
  relay(AWS_PORT, { port: Number(new URL(endpoint).port), host: "127.0.0.1" });

export function pipeTo(caller: Socket, target: NetConnectOpts): void {
  const onward = connect(target);
  caller.on("error", () => onward.destroy()).pipe(onward);
  onward.on("error", () => caller.destroy()).pipe(caller);
}

export async function relay(port: number, target: NetConnectOpts): Promise<void> {
  const server = createServer((guest) => pipeTo(guest, target));
  await once(server.listen(port, SERVICES), "listening");
  onTestFinished(() => void server.close());
}
