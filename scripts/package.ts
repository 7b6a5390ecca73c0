import { packageService } from "./osls.ts";
import { runScript } from "./run-script.ts";

await runScript("Packaging", packageService);
