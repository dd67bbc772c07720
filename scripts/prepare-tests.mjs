import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

/** vitest's global setup: tests start the built command, so it must match the source. */
export function setup() {
  const build = fileURLToPath(new URL("build.mjs", import.meta.url));
  spawnSync(process.execPath, [build, "--no-types"], { stdio: "inherit" });
}
