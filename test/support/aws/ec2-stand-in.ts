import { randomBytes, randomInt } from "node:crypto";
import { ec2Error, valuesOf } from "./emulators.ts";

/** EC2's XML: a list is a run of items, and an undefined field is left out. */
function xml(value) {
  if (Array.isArray(value)) return value.map((item) => `<item>${xml(item)}</item>`).join("");
  if (typeof value !== "object") return String(value).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return Object.entries(value)
    .map(([name, child]) => (child === undefined ? "" : `<${name}>${xml(child)}</${name}>`))
    .join("");
}

const replyOf = (action, fields) => ({ status: 200, body: xml({ [`${action}Response`]: fields }) });

export const THROTTLED = ec2Error("RequestLimitExceeded", "Request limit exceeded.", 503);
/** The call takes effect, and its caller never hears. */
export const loseReply = (carryOut) => ({ ...carryOut(), lost: true });

/**
 * The part of EC2 that moto cannot fail at: fleets, listings, terminations and consoles, in one account and
 * region. Give `answer` to the emulators, and control it by its fields.
 */
export function ec2StandIn(now = Date.now) {
  const fleets = new Map();
  const queued = [];
  // Addresses on loopback, so that a real scheduler can take its usual port.
  const network = `127.${randomInt(1, 255)}.${randomInt(256)}`;

  function obstacleTo(offer) {
    const [market] = offer.split(" ");
    const alike = (start) => self.running().filter((each) => each.offer.startsWith(start)).length;
    if (alike(market) >= (self.quota[market] ?? Number.POSITIVE_INFINITY))
      return market === "spot" ? "MaxSpotInstanceCountExceeded" : "VcpuLimitExceeded";
    return (
      self.errorFor(offer) ??
      (alike(offer) >= self.capacity(offer) ? "InsufficientInstanceCapacity" : undefined)
    );
  }

  function launch(params) {
    const market = params["TargetCapacitySpecification.DefaultTargetCapacityType"];
    const wanted = Number(params["TargetCapacitySpecification.TotalTargetCapacity"]);
    const subnets = valuesOf(params, /Overrides\.\d+\.SubnetId$/);
    const offers = valuesOf(params, /Overrides\.\d+\.InstanceType$/).map(
      (type, at) => `${market} ${type} ${subnets[at]}`,
    );
    const values = valuesOf(params, /^TagSpecification\.1\.Tag\.\d+\.Value$/);
    const tags = Object.fromEntries(
      valuesOf(params, /^TagSpecification\.1\.Tag\.\d+\.Key$/).map((key, at) => [key, values[at]]),
    );
    const [template] = valuesOf(params, /LaunchTemplateName$/);
    const ids = [];
    const [errorSet, fleetInstanceSet] = [[], []];
    for (const offer of offers) {
      const [, instanceType, subnetId] = offer.split(" ");
      const launchTemplateAndOverrides = { overrides: { instanceType, subnetId } };
      const earlier = ids.length;
      while (ids.length < wanted && !obstacleTo(offer)) {
        const id = `i-${randomBytes(9).toString("hex").slice(1)}`;
        const address = `${network}.${self.instances.length + 1}`;
        const instance = { id, offer, tags, template, address, state: "running", launchedAt: now() };
        self.instances.push(Object.assign(instance, { unlisted: self.listsLate }));
        self.onLaunch(instance);
        ids.push(id);
      }
      if (ids.length > earlier)
        fleetInstanceSet.push({ launchTemplateAndOverrides, instanceIds: ids.slice(earlier) });
      if (ids.length === wanted) break;
      errorSet.push({ launchTemplateAndOverrides, errorCode: obstacleTo(offer), errorMessage: "Not now." });
    }
    self.launches.push({ token: params.ClientToken, wanted, offers, ids });
    return replyOf("CreateFleet", { errorSet, fleetInstanceSet });
  }

  function describe({ id, offer, tags, address, state, reason, launchedAt }) {
    const [market, instanceType, subnetId] = offer.split(" ");
    return {
      instanceId: id,
      instanceType,
      instanceLifecycle: market === "spot" ? market : undefined,
      instanceState: { name: state },
      stateReason: reason && { code: reason, message: `${reason}: It ended.` },
      launchTime: new Date(launchedAt).toISOString(),
      tagSet: Object.entries(tags).map(([key, value]) => ({ key, value })),
      ...(state === "running" && { subnetId, privateIpAddress: address }),
    };
  }

  const known = (id) => self.instances.find((each) => each.id === id && !each.unlisted);
  const notFound = ec2Error("InvalidInstanceID.NotFound", "No such instance.");

  const actions = {
    CreateFleet(params) {
      const request = JSON.stringify(params);
      const first = fleets.get(params.ClientToken) ?? { request, reply: launch(params) };
      fleets.set(params.ClientToken, first);
      return first.request === request ? first.reply : ec2Error("IdempotentParameterMismatch", "It differs.");
    },
    DescribeInstances(params) {
      const matches = ({ id, tags }) =>
        valuesOf(params, /^Filter\.\d+\.Name$/).every((name, at) =>
          valuesOf(params, new RegExp(`^Filter\\.${at + 1}\\.Value`)).includes(
            name === "instance-id" ? id : tags[name.replace("tag:", "")],
          ),
        );
      const found = self.instances.filter((each) => !each.unlisted && matches(each));
      const start = Number(params.NextToken ?? 0);
      if (start > 0 && self.failsAfterFirstPage) return ec2Error("InternalError", "Page lost.", 500);
      const end = start + self.pageSize;
      return replyOf("DescribeInstances", {
        reservationSet: [{ instancesSet: found.slice(start, end).map(describe) }],
        nextToken: end < found.length ? end : undefined,
      });
    },
    TerminateInstances(params) {
      const doomed = valuesOf(params, /^InstanceId\./).map(known);
      if (doomed.includes(undefined)) return notFound;
      for (const instance of doomed) self.end(instance, "Client.UserInitiatedShutdown");
      return replyOf("TerminateInstances", { instancesSet: [] });
    },
    GetConsoleOutput({ InstanceId }) {
      const instance = known(InstanceId);
      const output = Buffer.from(instance?.console ?? "").toString("base64");
      return instance ? replyOf("GetConsoleOutput", { output }) : notFound;
    },
  };

  const self = {
    instances: [],
    /** Each fleet that took effect. A repeat of a token adds none. */
    launches: [],
    /** How many instances of an offer can run at once. */
    capacity: (_offer) => Number.POSITIVE_INFINITY,
    /** The code of any other failure of an offer. */
    errorFor: (_offer) => undefined,
    /** The most instances, by market. */
    quota: {},
    /** New instances are unknown to every other call until `catchUp`. */
    listsLate: false,
    pageSize: 1000,
    failsAfterFirstPage: false,
    onLaunch: (_instance) => {},
    onEnd: (_instance) => {},

    running: () => self.instances.filter(({ state }) => state === "running"),
    catchUp() {
      self.listsLate = false;
      for (const instance of self.instances) instance.unlisted = false;
    },
    end(instance, reason) {
      if (instance.state === "running") self.onEnd(Object.assign(instance, { state: "terminated", reason }));
    },
    /** For the next calls of an action: each a reply in place of the call, or a function that is given the call to make. */
    failNext: (action, ...faults) => void queued.push(...faults.map((fault) => ({ action, fault }))),
    answer({ service, action, params }) {
      if (service !== "ec2" || params.DryRun) return undefined;
      const carryOut = () => actions[action]?.(params);
      const at = queued.findIndex((each) => each.action === action);
      const fault = at < 0 ? carryOut : queued.splice(at, 1)[0].fault;
      return typeof fault === "function" ? fault(carryOut) : fault;
    },
  };
  return self;
}
