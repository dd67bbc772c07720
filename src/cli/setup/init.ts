import { existsSync, mkdirSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { HoldfastError } from "../../domain/errors.js";
import { ALL_REGISTRIES } from "../../domain/hosts.js";
import type { Preset } from "../../domain/presets.js";
import { visibleLine } from "../../domain/visible.js";
import { hasNoLink } from "../../shell/sandbox/layout.js";
import { checkSandbox } from "../../shell/sandbox/sandbox.js";
import type { JsonOptions } from "../options.js";
import { print, printJson } from "../terminal/print.js";
import { isStartedByAgent, readRememberedPreset, saveTrustedDigest } from "./answers.js";
import { loadProjectFile } from "./project-file.js";
import { findProjectFileAt, findRepositoryTop, holdsHome, PROJECT_FILE } from "./project-path.js";
import { detectToolchains } from "./toolchains.js";

export async function initProject(options: JsonOptions & { preset?: Preset; force?: boolean }): Promise<void> {
  const here = realpathSync(".");
  const root = findRepositoryTop(here) ?? here;
  const path = join(root, PROJECT_FILE);
  if (holdsHome(root))
    throw new HoldfastError("invalid_workspace", `${dirname(path)} is Holdfast's home; run this in a project.`);
  if (!hasNoLink(dirname(path)))
    throw new HoldfastError("invalid_workspace", `${dirname(path)} is a link; remove it, or write the file by hand.`);
  const existing = findProjectFileAt(root);
  if (existing && !options.force)
    throw new HoldfastError("conflict", `${existing} already exists; edit it, or give --force to replace it.`);

  const { commands, hosts, ownHosts } = detectToolchains(root);
  const preset = options.preset ?? readRememberedPreset() ?? (await recommendPreset());
  const text = formatAgentFile(preset, commands, [...(hosts.length > 0 ? hosts : [ALL_REGISTRIES]), ...ownHosts]);
  const backup = existing && keepBackup(existing);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { flag: "wx" });

  const file = await loadProjectFile(path, root);
  const isOwnWords = file.sources[0]?.text === text && (ownHosts.length === 0 || preset !== "sandbox");
  const trusted = isOwnWords && !(await isStartedByAgent());
  if (trusted) await saveTrustedDigest(path, file.digest);
  if (options.json) return printJson({ path, definition: file.agent, trusted, backup });
  print(`Wrote ${visibleLine(path)}:\n\n${text}`);
  if (backup) print(`The old file is now ${visibleLine(backup)}.`);
  print(trusted ? "holdfast run uses it from now on." : "It counts once you have reviewed it with: holdfast trust");
}

const recommendPreset = async (): Promise<Preset> =>
  (await checkSandbox(process.env.PATH)).available ? "sandbox" : "read-only";

function keepBackup(path: string): string {
  let backup = `${path}.bak`;
  for (let count = 2; existsSync(backup); count++) backup = `${path}.bak${count}`;
  renameSync(path, backup);
  return backup;
}

function formatAgentFile(preset: Preset, commands: string[], hosts: string[]): string {
  const sandbox = ["sandbox:", `  hosts: [${hosts.map((host) => JSON.stringify(host)).join(", ")}]`];
  return [
    "# How agents work in this project. After a change, run: holdfast trust",
    "policy:",
    preset === "ask" ? "  default: ask" : `  preset: ${preset}`,
    ...(commands.length > 0
      ? ["  allow:", ...commands.map((command) => `    - ${command}`)]
      : ['  # No test or build command was found. Name yours, as in allow: ["make test"]']),
    // The key switches the sandbox on, which only its own preset should.
    ...(preset === "sandbox" ? sandbox : sandbox.map((line) => `# ${line}`)),
    "",
  ].join("\n");
}
