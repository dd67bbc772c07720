import { execFileSync } from "node:child_process";
import { join } from "node:path";

const sourceWith = (answers) => `#!/usr/bin/env node
import { writeSync } from "node:fs";

const answers = new Map(${JSON.stringify(answers)});

function answered() {
  try {
    return process.argv.length === 3 && answers.has(process.argv[2]) && writeSync(1, answers.get(process.argv[2]));
  } catch {
    return false;
  }
}

if (!answered()) await import("./command.js");
`;

/**
 * The bin. Loading an argument parser takes about as long as Node's own start, so it holds what the built
 * command prints for `--help` and `--version`, and loads the command for everything else.
 */
export const launcher = {
  name: "launcher",
  inputs: ["dist/command.js"],
  async run(root) {
    const ask = (flag) =>
      execFileSync(process.execPath, [join(root, "dist/command.js"), flag], { encoding: "utf8", env: {} });
    return { files: { "cli.js": sourceWith(["--help", "--version"].map((flag) => [flag, ask(flag)])) } };
  },
};
