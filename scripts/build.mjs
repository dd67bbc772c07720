// Builds dist/. `--no-types` leaves out the declarations, which running and testing do not need.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { declarations } from "./build/declarations.mjs";
import { writeManifest } from "./build/manifest.mjs";
import { program, supervisor } from "./build/program.mjs";
import { runStep } from "./build/step.mjs";
import { workflows } from "./build/workflows.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const steps = [program, supervisor, workflows];
if (existsSync(join(root, "scripts/build-web.mjs"))) steps.push((await import("./build-web.mjs")).web);

try {
  const typed = process.argv.includes("--no-types") ? undefined : runStep(root, declarations);
  const [results] = await Promise.all([Promise.all(steps.map((step) => runStep(root, step))), typed]);
  writeManifest(root, results);
} catch (error) {
  console.error(`The build failed: ${error.message}`);
  process.exitCode = 1;
}
