import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createServer } from "node:tls";
import { onTestFinished } from "vitest";
import { tempFolder } from "../support/basics.ts";
import { ip, pipeTo } from "./network.ts";

const AWS_IPV6 = "fd00:86:1::1";
const GATEWAY_ENDPOINT = "172.17.0.30";
/** The IPv4 address of every other service. As without a NAT gateway, what is sent there is never answered. */
const BLACK_HOLE = "172.17.0.40";

const SERVICES = ["sts", "ec2", "ssm", "scheduler"];
const DYNAMODB = "dynamodb.us-east-1.amazonaws.com";
const DUAL_STACK = [
  ...SERVICES.map((service) => `${service}.us-east-1.api.aws`),
  "secretsmanager.us-east-1.amazonaws.com",
];
const IPV4_ONLY = SERVICES.map((service) => `${service}.us-east-1.amazonaws.com`);

function certificateIn(folder: string) {
  const [key, cert] = ["key.pem", "cert.pem"].map((file) => join(folder, file));
  const names = [DYNAMODB, ...DUAL_STACK].map((name) => `DNS:${name}`);
  const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=rehearsal".split(" ");
  const outputs = ["-addext", `subjectAltName=${names}`, "-keyout", key, "-out", cert];
  execFileSync("openssl", [...request, ...outputs], { stdio: "pipe" });
  return { key, cert };
}

/** A command that runs its arguments with AWS's names in a hosts file that no other process sees, and no DNS. */
function withNamesIn(folder: string): string[] {
  const hosts = [
    `${GATEWAY_ENDPOINT} ${DYNAMODB}`,
    ...[...DUAL_STACK, ...IPV4_ONLY].map((name) => `${BLACK_HOLE} ${name}`),
    ...DUAL_STACK.map((name) => `${AWS_IPV6} ${name}`),
  ];
  writeFileSync(join(folder, "hosts"), `${hosts.join("\n")}\n`);
  writeFileSync(join(folder, "nsswitch.conf"), "hosts: files\n");
  const mounts = ["hosts", "nsswitch.conf"].map((file) => `mount --bind "$0/${file}" /etc/${file}`);
  return ["unshare", "--mount", "sh", "-c", `${mounts.join(" && ")} && exec "$@"`, folder];
}

/**
 * The reconcile function's way to the emulators in a dual-stack network: by AWS's own names and over TLS, with
 * IPv4 to DynamoDB and IPv6 to the rest. It needs the empty namespace that `makeNetwork` has checked.
 */
export function functionNetwork() {
  // A blackhole route would fail a connection at once. A bridge with no port lets it time out.
  ip("link add nowhere type bridge");
  ip("link set nowhere arp off up");
  ip(`route add ${BLACK_HOLE} dev nowhere`);
  ip("address add fd00:86:1::2/64 dev nowhere nodad");
  ip(`route add ${GATEWAY_ENDPOINT} dev nowhere`);
  const addresses = { ipv6: `${AWS_IPV6}/128 dev lo nodad`, dynamodb: `${GATEWAY_ENDPOINT}/32 dev lo` };
  for (const address of Object.values(addresses)) ip(`address add ${address}`);

  const folder = tempFolder();
  const { key, cert } = certificateIn(folder);
  /** Each name that the function has connected to, with the IP version. */
  const reached = new Map<string, string>();
  async function serve(endpoint: string) {
    for (const address of [AWS_IPV6, GATEWAY_ENDPOINT]) {
      const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
        reached.set(socket.servername, socket.localFamily);
        pipeTo(socket, { port: Number(new URL(endpoint).port), host: "127.0.0.1" });
      });
      await once(server.listen(443, address), "listening");
      onTestFinished(() => void server.close());
    }
  }
  /** Drops the function's packets to all but DynamoDB, or to that, until the function that it returns is called. */
  function cutRoute(route: keyof typeof addresses = "ipv6"): () => void {
    ip(`address delete ${addresses[route]}`);
    return () => ip(`address add ${addresses[route]}`);
  }
  const host = {
    wrapper: withNamesIn(folder),
    env: { AWS_ENDPOINT_URL: undefined, NODE_EXTRA_CA_CERTS: cert },
  };
  return { host, serve, reached, cutRoute };
}
