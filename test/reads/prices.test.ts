import { DescribeSubnetsCommand } from "@aws-sdk/client-ec2";
import { expect, test } from "vitest";
import { offersOf } from "../../src/aws/ec2/offers.ts";
import { cachedPrices } from "../../src/aws/pricing/prices.ts";
import { priceRefresher } from "../../src/aws/pricing/refresh.ts";
import { DAY, HOUR, MINUTE } from "../../src/policy/units.ts";
import { plannedClusterOf } from "../../src/reconcile/spec.ts";
import { PARTNER } from "../support/aws/deployment.ts";
import { ec2Error } from "../support/aws/emulators.ts";
import { json, jsonError, product, sharedAccount } from "./account.ts";

const aws = sharedAccount();
const address = { scheduler: { address: "10.0.0.5" } };

/** The Pricing API, which lists much besides the plain price unless every filter is given. */
function pricing(prices) {
  const plain = {
    operatingSystem: "Linux",
    preInstalledSw: "NA",
    tenancy: "Shared",
    capacitystatus: "Used",
    marketoption: "OnDemand",
  };
  return ({ service, region, params }) => {
    if (service !== "pricing") return undefined;
    if (region !== "us-east-1" || params.ServiceCode !== "AmazonEC2") return jsonError("NotFoundException");
    const { instanceType, regionCode, ...filters } = Object.fromEntries(
      params.Filters.map(({ Field, Value }) => [Field, Value]),
    );
    const others = Object.keys(plain).flatMap((name) => (filters[name] === plain[name] ? [] : product("77")));
    const own = prices[`${regionCode} ${instanceType}`] ?? [];
    if (own.status) return own;
    return json(params.NextToken ? { PriceList: [own].flat() } : { PriceList: others, NextToken: "2" });
  };
}

function refresher() {
  const warnings = [];
  const refresh = priceRefresher({ ...aws, log: { warn: (message) => warnings.push(message) } });
  return { warnings, refresh: (clusters, withinMs = MINUTE) => refresh(clusters, aws.sessions(), withinMs) };
}

/** What a run would be told, for all of a cluster's pools. */
async function pricesOf(cluster) {
  const read = cachedPrices(aws.notes, aws.settings, aws.clock);
  const pools = plannedClusterOf(cluster, {}).all.map((pool) =>
    read(pool.cluster, offersOf(pool.cluster, aws.settings).flat()),
  );
  return Object.assign({}, ...(await Promise.all(pools)));
}

const inEach = (offer, price) =>
  Object.fromEntries(aws.network.subnets.map((subnet) => [`${offer} ${subnet}`, price]));

test("every offer of every pool gets its price: on demand by type, and spot by its zone's latest", async () => {
  const [a, b] = aws.network.subnets;
  const { Subnets } = await aws.ec2.send(new DescribeSubnetsCommand({}));
  const change = (subnet, price, day) =>
    `<item><instanceType>c5.large</instanceType><spotPrice>${price}</spotPrice><timestamp>2026-01-0${day}T00:00:00Z</timestamp>
    <availabilityZone>${Subnets.find(({ SubnetId }) => SubnetId === subnet).AvailabilityZone}</availabilityZone></item>`;
  const history = (items, next) => ({
    status: 200,
    body: `<R><spotPriceHistorySet>${items}</spotPriceHistorySet><nextToken>${next}</nextToken></R>`,
  });
  const onDemand = pricing({
    "us-east-1 c5.large": product("0.0850000000"),
    "us-east-1 r5.large": [product("0.0000000000"), product("0.126"), product("500", "Quantity")],
    "us-east-1 m7i.large": product("0.1008"),
  });
  aws.emulators.intercept = (call) => {
    if (call.action !== "DescribeSpotPriceHistory") return onDemand(call);
    return call.params.NextToken
      ? history(change(a, 0.09, 1) + change(b, 0.04, 1), "")
      : history(change(a, 0.03, 2), "2");
  };
  const cluster = await aws.cluster({
    machine: { instanceTypes: ["c5.large"], market: "spot-with-fallback" },
    pools: {
      big: { machine: { instanceTypes: ["r5.large"], market: "on-demand" }, scaling: { maximum: 1 } },
    },
  });
  const { refresh, warnings } = refresher();
  await refresh([cluster, cluster]);
  expect(warnings).toEqual([]);
  expect(await pricesOf(cluster)).toEqual({
    [`spot c5.large ${a}`]: 0.03,
    [`spot c5.large ${b}`]: 0.04,
    ...inEach("on-demand c5.large", 0.085),
    ...inEach("on-demand r5.large", 0.126),
    ...inEach("on-demand m7i.large", 0.1008),
  });
});

test("prices are asked for again only when due, serve through an outage, and at last are unknown", async () => {
  const cluster = await aws.cluster({
    ...address,
    machine: { instanceTypes: ["m5.large"], market: "spot-with-fallback" },
  });
  aws.emulators.intercept = pricing({ "us-east-1 m5.large": product("0.096") });
  const { refresh } = refresher();
  async function after(ms) {
    aws.skippedMs = ms;
    aws.emulators.calls = [];
    await refresh([cluster]);
    const markets = Object.keys(await pricesOf(cluster)).map((offer) => offer.split(" ")[0]);
    const asked = ["DescribeSpotPriceHistory", "GetProducts"].filter((name) => aws.callsOf(name).length > 0);
    return { asked, known: [...new Set(markets)] };
  }
  const both = { asked: ["DescribeSpotPriceHistory", "GetProducts"], known: ["spot", "on-demand"] };
  expect(await after(0)).toEqual(both);
  expect(await after(50 * MINUTE)).toEqual({ ...both, asked: [] });
  expect(await after(2 * HOUR)).toEqual({ ...both, asked: ["DescribeSpotPriceHistory"] });
  aws.emulators.intercept = ({ service }) =>
    ({ pricing: jsonError("AccessDeniedException"), ec2: ec2Error("UnauthorizedOperation", "no") })[service];
  expect(await after(1.5 * DAY)).toEqual(both);
  expect(await after(3 * DAY)).toEqual({ ...both, known: ["on-demand"] });
  expect(await after(15 * DAY)).toEqual({ ...both, known: [] });
});

test("a price that is absent, zero, garbled or refused stays unknown, and costs no other", async () => {
  const instanceTypes = ["c4.large", "c4.xlarge", "c4.2xlarge", "c4.4xlarge", "c4.8xlarge", "m4.large"];
  aws.emulators.intercept = pricing({
    "us-east-1 c4.xlarge": product("0.0000000000"),
    "us-east-1 c4.2xlarge": "{not json",
    "us-east-1 c4.4xlarge": jsonError("AccessDeniedException"),
    "us-east-1 c4.8xlarge": product(undefined),
    "us-east-1 m4.large": product("0.1"),
  });
  const cluster = await aws.cluster({ ...address, machine: { instanceTypes } });
  const { refresh, warnings } = refresher();
  await refresh([cluster]);
  expect(await pricesOf(cluster)).toEqual(inEach("on-demand m4.large", 0.1));
  expect(warnings).toEqual([expect.stringContaining("not all prices could be read in us-east-1")]);
});

test("the operator's price wins for its own market only, even at 0, and is not looked up", async () => {
  aws.settings.prices = { "t3.large": 0, "spot t3.xlarge": 0.02 };
  aws.emulators.intercept = pricing({
    "us-east-1 t3.large": product("0.08"),
    "us-east-1 t3.xlarge": product("0.16"),
  });
  const machine = { instanceTypes: ["t3.large", "t3.xlarge"], market: "spot-with-fallback" };
  const cluster = await aws.cluster({ ...address, machine });
  await refresher().refresh([cluster]);
  expect(await pricesOf(cluster)).toEqual({
    ...inEach("on-demand t3.large", 0),
    ...inEach("on-demand t3.xlarge", 0.16),
    // moto's price for everything.
    ...inEach("spot t3.large", 0.00001),
    ...inEach("spot t3.xlarge", 0.02),
  });
  expect(JSON.stringify(aws.callsOf("GetProducts"))).not.toContain("t3.large");
});

test("another account and region has prices of its own, read under its own role", async () => {
  aws.emulators.intercept = pricing({
    "us-east-1 r4.large": product("0.133"),
    "eu-west-1 r4.large": product("0.148"),
  });
  const machine = { instanceTypes: ["r4.large"] };
  const accountRegion = { role: PARTNER.role, externalId: PARTNER.externalId, region: "eu-west-1" };
  const clusters = await Promise.all(
    [machine, { ...machine, ...accountRegion }].map((machine) => aws.cluster({ ...address, machine })),
  );
  await refresher().refresh(clusters);
  expect(await Promise.all(clusters.map(pricesOf))).toEqual(
    [0.133, 0.148].map((price) => inEach("on-demand r4.large", price)),
  );
  expect(aws.callsOf("AssumeRole").map(({ params }) => params.ExternalId)).toContain(PARTNER.externalId);
});

test("a refresh that gets no answer ends by its deadline, and the next call does not wait again", async () => {
  const cluster = await aws.cluster({ ...address, machine: { instanceTypes: ["r5.xlarge"] } });
  aws.emulators.intercept = ({ service }) => service === "pricing" && new Promise(() => {});
  const { refresh, warnings } = refresher();
  await refresh([cluster], 300);
  aws.emulators.intercept = pricing({ "us-east-1 r5.xlarge": product("0.252") });
  await refresh([cluster]);
  expect(warnings).toEqual([expect.stringContaining("did not answer in time")]);
  expect(await pricesOf(cluster)).toEqual({});
  aws.skippedMs = MINUTE;
  await refresh([cluster]);
  expect(await pricesOf(cluster)).toEqual(inEach("on-demand r5.xlarge", 0.252));
});

test("a machine's public address is in its price, on top of AWS's or the operator's", async () => {
  aws.emulators.intercept = pricing({ "us-east-1 c6i.large": product("0.085") });
  Object.assign(aws.settings, { dualStack: true, prices: { "m7i.large": 0.07 } });
  const machine = { instanceTypes: ["c6i.large"] };
  const cluster = await aws.cluster({ machine });
  await refresher().refresh([cluster]);
  const near = (price) => expect.closeTo(price, 6);
  expect(await pricesOf(cluster)).toEqual({
    ...inEach("on-demand c6i.large", near(0.09)),
    ...inEach("on-demand m7i.large", near(0.075)),
  });
  const subnets = ["subnet-0123456789abcdef0"];
  const elsewhere = await aws.cluster({ machine: { ...machine, subnets } });
  expect(Object.values(await pricesOf(elsewhere)).sort()).toEqual([0.07, 0.085]);
});
