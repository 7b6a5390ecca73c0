import { inSetupRegion, networkParams } from "./like-setup.ts";
import { deployPackage, packageService } from "./osls.ts";
import { runScript } from "./run-script.ts";
import { asParams, savedSettingsOf } from "./saved-settings.ts";

await runScript("The deploy", async (typed) => {
  const { args: given, target } = await inSetupRegion(typed);
  // Only a deployment that setup made needs the right to read them, and infra/plugin.cjs stops that one.
  const saved = await savedSettingsOf(target)
    .read()
    .catch(() => undefined);
  if (saved) console.log("Keeping the settings that setup saved.");
  // Of two --param for one name, the later holds.
  const args = [...(saved ? asParams(saved, target) : await networkParams(target, given)), ...given];
  packageService(args);
  deployPackage(args);
});
