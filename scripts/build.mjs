// Builds dist/. `--no-types` leaves out the declarations, which running and testing do not need.
import { fileURLToPath } from "node:url";
import { declarations } from "./build/declarations.mjs";
import { writeManifest } from "./build/manifest.mjs";
import { extensionHost, network, program, supervisor } from "./build/program.mjs";
import { runStep } from "./build/step.mjs";
import { web } from "./build/web.mjs";
import { workflows } from "./build/workflows.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const steps = [program, supervisor, network, extensionHost, workflows, web];

const made = [];

function build(step) {
  const run = () => {
    made.push(step.name);
    return step.run(root);
  };
  return runStep(root, { ...step, run });
}

try {
  const typed = process.argv.includes("--no-types") ? undefined : build(declarations);
  const [results] = await Promise.all([Promise.all(steps.map(build)), typed]);
  writeManifest(root, results);
  if (made.length > 0) console.error(`Built ${made.join(", ")} in ${process.uptime().toFixed(1)} s.`);
} catch (error) {
  console.error(`The build failed: ${error.message}`);
  process.exitCode = 1;
}
