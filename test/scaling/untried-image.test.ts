import { expect, test } from "vitest";
import { isTrusted } from "../../src/scaling/machines/first-boots.ts";
import { emptyState } from "../../src/scaling/state.ts";
import { seeing, story, worker } from "../support/story.ts";

function fixedAt(size) {
  const tale = story({ mode: "fixed", minimum: size, maximum: size });
  tale.pool.untried = { image: "new", machines: 10 };
  return tale;
}

test("ten machines try a new image, and the rest follow in the tick that one joins", () => {
  const tale = fixedAt(50);
  expect(tale.pass(30, seeing([]))).toEqual(["launch 10"]);
  expect(tale.summary.causes).toContainEqual({ kind: "untried-image", machines: 10 });
  expect(tale.pass(1, seeing([worker("m3")]))).toEqual(["launch 40"]);
  expect(tale.reason).not.toContain("has not booted");
});

test("a launch in doubt counts among the ten, and a cluster that needs no more hears nothing of them", () => {
  expect(fixedAt(50).pass(2, seeing([]), { replies: false })).toEqual(["launch 10"]);
  const small = fixedAt(10);
  expect(small.pass(5, seeing([]))).toEqual(["launch 10"]);
  expect(small.reason).not.toContain("has not booted");
});

const scheduler = (image, id = "Scheduler-1") => ({
  machines: [{ id: "s", pool: "_scheduler", state: "booting", image }],
  scheduler: { machine: "s", id },
});

test.each([
  ["nothing has booted", {}, false],
  ["another image has", { provenAt: 1, bootedImage: "old" }, false],
  ["it has, in another pool", { pools: { gpu: { provenAt: 1, bootedImage: "new" } } }, true],
  ["the pool booted under a release that noted no image", { provenAt: 1 }, true],
  ["the launched scheduler runs it", scheduler("new"), true],
  ["a scheduler that has not answered is to run it", { ...scheduler("new"), scheduler: {} }, false],
  ["the launched scheduler runs an earlier one", scheduler("old"), false],
])("whether an image is trusted where %s", (_, state, trusted) => {
  expect(isTrusted({ name: "default", image: "new" }, { ...emptyState(), ...state })).toBe(trusted);
});
