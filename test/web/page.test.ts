/** @module-tag long */
import { expect, test } from "vitest";
import { HOUR } from "../../src/policy/units.ts";
import { eventually } from "../support/basics.ts";
import { daskSession, realScheduler } from "../support/dask.ts";
import { sharedPage } from "./shared-page.ts";

const MARKUP = '<img src="x" id="injected"><script>document.title = "run"</script>';
const GPU = { gpu: { scaling: { maximum: 2 } } };
const CAPPED = { maximum: 8, temporary: { for: "1h", mode: "adaptive", maximum: 1 } };
const until = expect.any(String);

const open = sharedPage();

const hoursLeft = ({ temporary }) => Math.round((Date.parse(temporary.until) - Date.now()) / HOUR);

/** Has `handle` deal with the page's next save, in place of the network. */
async function onNextSave(page, handle) {
  let isDone = false;
  await page.route("**/v1/clusters/a", (route) => {
    if (isDone || route.request().method() !== "PATCH") return route.continue();
    isDone = true;
    return handle(route);
  });
}

test("by keyboard alone, a cluster is scaled, and its machine, chart and history follow", async () => {
  const { address } = await realScheduler();
  const { service, page, shows, card, scaling } = await open({ scheduler: { address } }, { onList: true });
  const tabTo = async (locator) => {
    await locator.waitFor();
    for (let presses = 0; presses < 20; presses++) {
      await page.keyboard.press("Tab");
      if (await locator.evaluate((element) => element === document.activeElement)) return;
    }
    throw new Error("Tab does not reach it");
  };
  await tabTo(page.getByRole("link", { name: "a", exact: true }));
  await page.keyboard.press("Enter");
  await tabTo(page.getByRole("radio", { name: "adaptive" }));
  await page.keyboard.press("ArrowRight");
  await tabTo(page.getByRole("textbox", { name: "size" }));
  await page.keyboard.type("1 machine\n");
  await shows(page.getByRole("status"), /Saved as version 2/);
  expect(await scaling()).toEqual({ mode: "fixed", size: "1 machine", maximum: 8 });

  await shows(card("Machines"), /ready/);
  const [{ id }] = (await service.api.status("a")).machines;
  await shows(card("Machines"), id);
  await shows(card("History"), new RegExp(`launch[^]*${id}[^]*policy-changed[^]*created`));
  await shows(page.locator(".u-legend"), /Machines\s*1\s*Ready\s*1\s*Demand\s*0\s*Target\s*1/);
  const hasMachinesLine = (canvas) => {
    // The line's colour, near the top, where one machine of at most one is drawn.
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height / 4);
    return new Uint32Array(data.buffer).includes(0xffd8631d);
  };
  await eventually(async () => expect(await page.locator("canvas").evaluate(hasMachinesLine)).toBe(true));

  // The second press is on a log that is open already, and has been scrolled away from.
  const log = page.getByRole("log");
  const placeOf = (box) => ({
    hasFocus: box === document.activeElement,
    isInView: box.getBoundingClientRect().bottom <= innerHeight,
    isAtEnd: box.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 2,
  });
  await page.setViewportSize({ width: 360, height: 700 });
  for (let presses = 0; presses < 2; presses++) {
    await card("Machines").getByRole("button", { name: id }).press("Enter");
    await shows(log, /Start worker at/);
    await eventually(async () =>
      expect(await log.evaluate(placeOf)).toEqual({ hasFocus: true, isInView: true, isAtEnd: true }),
    );
    await log.evaluate((box) => box.scrollTo(0, 0));
  }
  expect(await page.getByRole("combobox", { name: "Machine" }).inputValue()).toBe(id);
});

test("every billed machine is listed with its price, the scheduler's and a removed pool's too", async () => {
  const pools = { gpu: { scaling: { mode: "fixed", size: 1 } } };
  const { service, page, shows, card } = await open({ scheduler: {}, pools });
  await shows(
    card("Machines"),
    /ready\s*scheduler · local · \$0.40\/h[\s\S]*ready\s*pool gpu · local · \$0.40/,
  );
  await shows(page.locator(".figures"), /1 ready \+ scheduler[\s\S]*\$0.80\/h/);
  await shows(card("History"), /launch[\s\S]*pool gpu · 1 machine/);
  const { scheduler, machines } = await service.api.status("a");
  expect(machines.map(({ pool }) => pool)).toEqual(["gpu"]);

  const session = daskSession(scheduler.address);
  await session.py('held = client.submit(work, "held", 0, "never")');
  await eventually(() => expect(session.starts()).toHaveLength(1));
  await service.api.patch("a", { pools: null, scaling: { mode: "paused" } });
  await shows(card("Machines"), /pool gpu \(removed\) · local · \$0.40\/h/);
  await shows(card("Pools"), /gpu\s*removed\s*1 /);
  await service.api.patch("a", { scaling: { mode: null } });
  await shows(card("Machines"), /pool gpu \(removed\) · local · \$0.40\/h[\s\S]*(have|running) tasks/);
});

test("a pool's size can be set for a while, ended, and made to last", async () => {
  const { page, shows, card, form, fill, choose, choosePool, press, saveAs, policy } = await open({
    pools: GPU,
    budget: { perDay: 9 },
    ttl: "6h",
  });
  await shows(page.locator(".figures"), /budget \$9.00 a day/);
  await choosePool("gpu");
  // It is the pool's only field, and without it the pool would be gone.
  await fill({ maximum: "" });
  await press("Save");
  await shows(form, /Not saved: pools.gpu.scaling.maximum: is required/);
  await choose("fixed");
  await fill({ size: "5", for: "soon" });
  await press("Save");
  await shows(form, /Not saved: .*temporary.for: cannot read "soon"/);
  await fill({ for: "2h" });
  await saveAs(2);
  await shows(card("Pools"), /gpu.*fixed at 5 workers until .*, then adaptive, 0 to 2 workers/);
  await shows(page.locator(".facts"), /Temporary\s*pool gpu: fixed at 5[\s\S]*Expires\s*.*h left/);
  expect((await policy()).scaling).toEqual({ maximum: 8 });
  await saveAs(3, "End it now");
  expect((await policy()).pools).toEqual(GPU);

  await fill({ maximum: "3", for: "2h" });
  await saveAs(4);
  await fill({ for: "" });
  await shows(form, /Saving ends the temporary change/);
  await saveAs(5);
  expect((await policy()).pools).toEqual({ gpu: { scaling: { maximum: 3 } } });
});

test("the form shows a temporary change, and an edit of one field keeps the others", async () => {
  const { field, fill, choose, saveAs, scaling } = await open({ scaling: { ...CAPPED, minimum: 2 } });
  expect([await field("minimum").inputValue(), await field("maximum").inputValue()]).toEqual(["1", "1"]);
  await fill({ for: "3h" });
  await saveAs(2);
  const longer = await scaling();
  expect(longer).toEqual({
    minimum: 2,
    maximum: 8,
    temporary: { until, mode: "adaptive", minimum: 1, maximum: 1 },
  });
  expect(hoursLeft(longer)).toBe(3);

  await choose("speed");
  await saveAs(3);
  expect(await scaling()).toEqual({ ...longer, priority: "speed" });
  await fill({ minimum: "", maximum: "4" });
  await saveAs(4);
  expect((await scaling()).temporary).toEqual({ ...longer.temporary, minimum: 0, maximum: 4 });
});

test("what cannot be temporary is refused or said to last, and a hidden edit is named", async () => {
  const { shows, form, field, fill, choose, press, saveAs, scaling } = await open({
    scaling: { maximum: 8, size: 2 },
  });
  await choose("cost");
  await fill({ maximum: " ", for: "3h" });
  await press("Save");
  await shows(form, /Not saved: .*maximum: cannot be empty/);
  expect(await field("maximum").getAttribute("aria-invalid")).toBe("true");
  await choose("fixed");
  await fill({ size: "" });
  await shows(form, /leaves out your maximum and priority/);
  await press("Save");
  await shows(form, /Not saved: .*size: cannot be empty/);

  await choose("adaptive");
  await fill({ maximum: "4" });
  await shows(form, /A priority cannot be temporary. It is saved, and stays/);
  await saveAs(2);
  const temporary = { until, mode: "adaptive", maximum: 4 };
  expect(await scaling()).toEqual({ maximum: 8, size: 2, priority: "cost", temporary });
});

test("each pool keeps its draft, and a pause says which pools it reaches", async () => {
  const { service, shows, card, form, field, fill, choose, choosePool, press, saveAs, policy } = await open({
    pools: GPU,
  });
  await choose("paused");
  await shows(form, /pauses every pool, so gpu too/);
  await choosePool("gpu");
  await fill({ maximum: "3" });
  await choosePool("default");
  await saveAs(2);
  await shows(card("Pools"), /gpu.*paused with pool default/);
  await shows(form, /unsaved edits in gpu/);
  await choosePool("gpu");
  await shows(form, /Pool default is paused/);
  await saveAs(3);
  expect(await policy()).toMatchObject({
    scaling: { mode: "paused", maximum: 8 },
    pools: { gpu: { scaling: { maximum: 3 } } },
  });

  await fill({ maximum: "4" });
  await service.api.patch("a", { pools: null });
  await press("Save mine on top");
  await shows(form, /Not saved: pools.gpu: has been removed/);
  expect([await field("maximum").inputValue(), (await policy()).pools]).toEqual(["4", undefined]);
});

test("an edit never overwrites someone else's change unseen", async () => {
  const { service, page, shows, field, saveAs, scaling } = await open();
  const maximum = field("maximum");
  await maximum.fill("20");
  // The other change lands after the page's last poll, so only the service can catch it.
  await onNextSave(page, async (route) => {
    await service.api.patch("a", { scaling: { minimum: 1, maximum: 12 } });
    await route.continue();
  });
  await maximum.press("Enter");
  await shows(page.getByRole("alert"), /Not saved[\s\S]*Someone else changed .*scaling.maximum from 8 to 12/);
  await maximum.press("Enter");
  expect(await maximum.inputValue()).toBe("20");
  expect(await scaling()).toEqual({ minimum: 1, maximum: 12 });

  await saveAs(3, "Save mine on top");
  expect(await scaling()).toEqual({ minimum: 1, maximum: 20 });
});

test.for([
  ["a fixed size", { mode: "fixed", size: 1 }, { mode: "adaptive", size: 1 }],
  ["a pause", { mode: "paused" }, { mode: "adaptive" }],
  ["a temporary size", { temporary: { for: "1h", size: 1 } }, {}],
])("a maximum saved on top of %s is in force", async ([, theirs, rest]) => {
  const { service, fill, saveAs, scaling, setHidden } = await open();
  await setHidden(true);
  await fill({ maximum: "3" });
  await service.api.patch("a", { scaling: theirs });
  await setHidden(false);
  await saveAs(3, "Save mine on top");
  expect(await scaling()).toEqual({ ...rest, maximum: 3 });
});

test("an edit of a temporary change whose time has passed is not saved", async () => {
  const { service, page, shows, form, fill, press, saveAs, scaling } = await open({ scaling: CAPPED });
  await fill({ minimum: "1" });
  await service.api.patch("a", { scaling: { temporary: null } });
  await page.clock.setFixedTime(Date.now() + 2 * HOUR);
  await press("Save mine on top");
  await shows(form, /Not saved: .*that time has passed/);
  await shows(page.locator("main"), /has not checked this cluster for (2 h|1\d\d min)/);
  await fill({ for: "1h" });
  await saveAs(3, "Save mine on top");
  expect((await scaling()).temporary).toEqual({ until, mode: "adaptive", minimum: 1, maximum: 1 });
});

test("a cluster made again under its name shows nothing of the earlier one", async () => {
  const { page, shows, card, field, fill, setHidden, create, remove } = await open();
  await fill({ maximum: "3" });
  await shows(card("History"), /maximum 8/);
  const rowTimes = () => page.locator("details time").evaluateAll((all) => all.map((at) => at.dateTime));
  await eventually(async () => expect(await rowTimes()).not.toEqual([]));
  await setHidden(true);
  await remove();
  const createdAfter = new Date().toISOString();
  await create({ scaling: { maximum: 5 } });
  await setHidden(false);
  await shows(page.getByRole("alert"), /a new one of the same name/);
  expect(await field("maximum").inputValue()).toBe("5");
  expect(await card("History").innerText()).not.toContain("maximum 8");
  expect((await rowTimes()).filter((at) => at < createdAfter)).toEqual([]);
});

test("a frozen service shows as such, and a save is unknown until it thaws", async () => {
  const { service, page, shows, form, fill, press, scaling } = await open();
  await fill({ maximum: "3", for: "1h" });
  await shows(page.locator(".heading"), / ago/);
  service.signal("SIGSTOP");
  await press("Save");
  await shows(form, /unknown whether this save arrived/);
  await shows(page.locator(".read-failure"), /no answer has come.*out of date. It was read \d+ s ago/);
  await shows(page.locator(".heading"), / ([4-9]|\d\d) s ago/);
  await page.getByRole("radio", { name: "fixed" }).click();
  expect(await page.getByRole("radio", { name: "adaptive" }).isChecked()).toBe(true);
  expect(await form.innerText()).not.toMatch(/Saved|Not saved/);

  service.signal("SIGCONT");
  await shows(page.getByRole("status"), /^Saved as version 2$/);
  expect((await scaling()).temporary).toEqual({ until, mode: "adaptive", maximum: 3 });
  await page.locator(".read-failure").waitFor({ state: "detached" });
});

test.for([
  ["it never arrived", [], /Saved as version 2/, 2],
  ["it was applied", ["ours"], /Saved as version 2/, 2],
  ["it was applied, and then replaced", ["ours", "theirs"], /Saved as version 2, and changed since/, 3],
  ["another came first", ["theirs", "ours"], /Not saved: the policy changed first/, 2],
])("a save that gets no answer is settled where %s", async ([, writes, verdict, version]) => {
  const { service, page, shows, form, fill, press } = await open();
  await fill({ maximum: "3 Machines", for: "1h" });
  await onNextSave(page, async (route) => {
    const request = route.request();
    for (const write of writes) {
      if (write === "theirs") await service.api.patch("a", { scaling: CAPPED });
      else await service.api.patch("a", request.postData(), { "if-match": request.headers()["if-match"] });
    }
    await route.abort();
  });
  await press("Save");
  await shows(form, verdict);
  expect((await service.api.get("a")).body.version).toBe(version);
});

test("a save that is given up stays unknown, and frees the form", async () => {
  const { page, shows, form, field, fill, press, saveAs, scaling } = await open();
  await fill({ maximum: "3" });
  await onNextSave(page, () => {});
  await press("Save");
  await press("Stop trying");
  await shows(form, /unknown whether that save arrived/);
  expect(await field("maximum").inputValue()).toBe("8");
  await fill({ maximum: "4" });
  await saveAs(2);
  expect(await scaling()).toEqual({ maximum: 4 });
});

test("a save stays unknown through a restart, until a new link lets the page in", async () => {
  const { service, startAgain, page, shows, form, fill, press, scaling } = await open();
  const oldLink = service.link;
  await fill({ maximum: "3" });
  await service.stop();
  await press("Save");
  await shows(page.locator(".read-failure"), /does not answer.*out of date/);
  await startAgain();
  await shows(form, /unknown whether this save arrived: this page needs the link/);

  const other = await page.context().newPage();
  await other.goto(service.link);
  await shows(page.getByRole("status"), /Saved as version 2/);
  expect(await scaling()).toEqual({ maximum: 3 });
  // An old link does not displace a token that works, and a wrong path leads to the list.
  for (const link of [oldLink, `${service.url}/clusters/a`]) {
    await other.goto("about:blank");
    await other.goto(link);
    await shows(other.getByRole("table"), /0 to 3 workers/);
  }
});

test("times are in the reader's zone, and name it", async () => {
  const temporary = { until: "2099-01-31T18:00:00Z", size: 0 };
  const { address } = await realScheduler();
  const { page, shows, card, field } = await open({
    scheduler: { address },
    scaling: { maximum: 8, temporary },
  });
  const local = "2099-02-01 03:00:00 GMT+9";
  for (const part of [page.locator(".reason"), page.locator(".facts"), card("History"), card("Policy")])
    await shows(part, local);
  expect(await field("for").inputValue()).toBe(`until ${local}`);
  await shows(card("History"), /times in Asia\/Tokyo/);
  expect(await page.locator("main").innerText()).not.toMatch(/\dT\d/);
});

test("markup stays text, and a refused size stays in its field", async () => {
  const { service, page, shows, card, enter, scaling } = await open(
    { worker: { env: { NOTE: MARKUP } } },
    { onList: true },
  );
  await service.api.patch("a", { scaling: { maximum: 9 } }, { "user-agent": MARKUP });
  // The API lets no markup into these, so it is put into the real replies on their way.
  await page.route(/\/v1\/clusters(\/a)?(\?.*)?$/, async (route) => {
    if (route.request().method() !== "GET") return route.continue();
    const { body, headers } = await service.api.call("GET", route.request().url().replace(service.url, ""));
    const machines = [
      {
        id: MARKUP,
        pool: "default",
        state: "draining",
        launchedAt: new Date().toISOString(),
        reason: MARKUP,
      },
    ];
    const marked = (cluster) => ({
      ...cluster,
      warnings: [MARKUP],
      status: {
        ...cluster.status,
        reason: MARKUP,
        machines,
        cost: undefined,
        bootFailure: { machine: "i-1", pool: "default", cause: "it failed", output: MARKUP },
      },
    });
    const json = body.clusters
      ? { ...body, clusters: [...body.clusters, marked({ ...body.clusters[0], name: MARKUP })] }
      : marked(body);
    await route.fulfill({ json, headers: { etag: headers.get("etag") ?? "" } });
  });
  const lines = [{ at: new Date().toISOString(), machine: "i-1", text: MARKUP }];
  await page.route("**/logs?*", (route) => route.fulfill({ json: { lines, next: "1", more: false } }));
  await page.getByRole("link", { name: MARKUP }).waitFor();
  expect(await page.locator("#injected").count()).toBe(0);
  await enter();
  await page.getByRole("button", { name: "Show logs" }).click();
  for (const part of [
    card("Logs"),
    page.locator(".notice .output"),
    page.locator(".reason"),
    page.locator(".notice"),
    card("Machines"),
    card("History"),
    card("Policy"),
  ]) {
    await shows(part, MARKUP);
  }
  await shows(page.locator(".figures"), /Cost\s*unknown\s*no price is known/);

  const maximum = page.getByRole("textbox", { name: "maximum" });
  await maximum.fill("<b id=injected>");
  await maximum.press("Enter");
  await shows(page.getByRole("alert"), /scaling.maximum: .*<b id=injected>/);
  expect([await maximum.inputValue(), await maximum.getAttribute("aria-invalid")]).toEqual([
    "<b id=injected>",
    "true",
  ]);
  expect(await page.locator("#injected").count()).toBe(0);
  expect(await scaling()).toEqual({ maximum: 9 });
});

test("the page fits a phone, and follows the colour scheme", async () => {
  const long = { worker: { env: { LONG: "x".repeat(200) } } };
  const { page, shows, card } = await open(long, { viewport: { width: 360, height: 700 } });
  await shows(card("History"), /created/);
  await shows(page.locator(".u-legend"), /Demand\s*unknown\s*Target\s*0/);
  await eventually(async () =>
    expect(await page.locator("details td").allTextContents()).toContain("unknown"),
  );
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  const red = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  expect(await red()).toBeGreaterThan(200);
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await red()).toBeLessThan(50);
});

test("the token leaves the address, lasts through a reload, and is needed", async () => {
  const { page, shows, form, enter, fill, press } = await open({}, { onList: true });
  await shows(page.getByRole("table"), /unreachable/);
  expect(page.url()).not.toContain("token");
  await page.reload();
  await enter();
  await fill({ maximum: "3" });
  await page.evaluate(() => localStorage.clear());
  await press("Save");
  await shows(form, /Not saved: this page needs the link/);
  await page.reload();
  await shows(page.getByRole("alert"), /needs the link/);
  expect(await form.count()).toBe(0);
});

test("a cluster that has ended is listed, and keeps its history", async () => {
  const { service, page, remove, shows, card } = await open({ worker: { env: { NOTE: MARKUP } } });
  const { id } = (await service.api.get("a")).body;
  await remove();
  await page.getByRole("link", { name: "See the one that has ended." }).click();
  await shows(card("History"), /delete-requested[\s\S]*created/);
  expect(await page.locator("#injected").count()).toBe(0);
  await page.getByRole("link", { name: "dask-autoscaler" }).click();
  const newest = card("Ended in the last 30 days").getByRole("link").first();
  expect(await newest.getAttribute("href")).toBe(`#/ended/a/${id}`);
});

test("a job's receipt opens with its estimates, outlasts its cluster, and counts in the totals", async () => {
  const { address } = await realScheduler();
  const policy = { scheduler: { address }, worker: { threads: 2 }, machine: { tags: { team: "<b>ml</b>" } } };
  const { page, remove, shows, card, choose } = await open(policy);
  await daskSession(address).py(`import time; client.submit(time.sleep, 2, key="fit<i>x</i>").result()`);
  await card("Jobs").getByText("fit<i>x</i>").first().click();
  // A local boot can fit between two polls, and then has no share.
  await shows(card("Jobs"), /% running[\s\S]*\$0\.\d+.*% busy[\s\S]*fit<i>x<\/i> \(1 task, 2 s\)/);
  await shows(card("Jobs").getByRole("rowheader"), /^priority cost,priority speed,maximum 16 machines$/);

  await remove();
  await page.getByRole("link", { name: "See the one that has ended." }).click();
  await shows(card("Jobs").getByRole("listitem"), /fit<i>x<\/i>: \d+ s, \d+ machine-seconds, \$/);
  await page.getByRole("link", { name: "Usage" }).click();
  await choose("7 days");
  await shows(page.getByRole("row", { name: "team=<b>ml</b>" }), /\t1\t\d+\t\$0\.\d+$/);
  expect(await page.locator("main i, main b").count()).toBe(0);
});
