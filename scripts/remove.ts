import { inSetupRegion } from "./like-setup.ts";
import { osls } from "./osls.ts";
import { removeDeployment } from "./removal.ts";
import { runScript } from "./run-script.ts";
import { undoSetup } from "./setup/undo.ts";

await runScript("The removal", async (typed) => {
  const { args, target } = await inSetupRegion(typed);
  await removeDeployment({ ...target, osls: (...command) => osls(...command, ...args), tell: console.log });
  await undoSetup(target);
});
