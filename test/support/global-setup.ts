import { execFileSync } from "node:child_process";
import { packagePath } from "../../src/config/dist.js";
import { ensureTemporal } from "../../src/local/dev-server.js";

/** Tests start the built command and a real Temporal server, so the one must be current and the other at hand. */
export async function setup(): Promise<void> {
  execFileSync(process.execPath, [packagePath("scripts/build.mjs"), "--no-types"], { stdio: "inherit" });
  process.env.HOLDFAST_TEMPORAL_CLI = await ensureTemporal(process.env, console.error);
}
