// The two things that a run may ask before it starts: which preset, and whether to trust the project's file.

import { PRESET_NAMES, PRESETS, type Preset } from "../../domain/presets.js";
import { formatCount } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { checkSandbox } from "../../shell/sandbox/sandbox.js";
import { edge, exactRows, proseRows } from "../approvals/card.js";
import { EXIT } from "../exit.js";
import { Keyboard } from "../terminal/keyboard.js";
import { wrap } from "../terminal/layout.js";
import { outputColumns, print } from "../terminal/print.js";
import { type Choice, choose, dropTypedKeys, waitForTypingPause } from "../terminal/prompts.js";
import { Screen } from "../terminal/screen.js";
import { style } from "../terminal/style.js";
import { rememberPreset, saveTrustedDigest } from "./answers.js";
import type { ProjectFile } from "./project-file.js";

export type Terminal = Keyboard["source"];

/** Asks which preset to use from now on, and remembers the answer. */
export async function askForPreset(terminal: Terminal): Promise<Preset> {
  const columns = outputColumns();
  const sandbox = await checkSandbox(process.env.PATH);
  const offered = PRESET_NAMES.filter((name) => name !== "sandbox" || sandbox.available);
  const rows = [
    edge("╭", style.bold("What may an agent run without asking you?")),
    edge("│"),
    ...offered.flatMap((name) => proseRows(`${name}: ${PRESETS[name]}`, columns)),
    ...(sandbox.available ? [] : proseRows(`There is no sandbox: ${visibleLine(sandbox.reason)}`, columns, style.dim)),
    edge("│"),
    edge("╰", style.dim("To change your answer: holdfast preset <name>")),
  ];
  const choices = offered.map((name) => ({
    key: name.charAt(0),
    label: name === "sandbox" ? "sandbox (recommended)" : name,
    value: name,
  }));
  const preset = await ask(terminal, rows, choices);
  await rememberPreset(preset);
  print(style.dim(`Runs in a terminal now use the ${preset} preset.`));
  return preset;
}

/** Shows the file, and on a yes trusts the bytes that were shown. */
export async function askToTrust(terminal: Terminal, file: ProjectFile, declineLabel: string): Promise<boolean> {
  const trusts = await ask(terminal, formatProjectFile(file), [
    { key: "y", label: "trust it", value: true },
    { key: "n", label: declineLabel, value: false, also: ["escape"] },
  ]);
  if (trusts) await saveTrustedDigest(file.path, file.digest);
  return trusts;
}

const TITLES = {
  new: "This project has an agent file. Trust it?",
  changed: "This project's agent file, or a file that it names, has changed. Trust it?",
  trusted: "You trust this project's agent file.",
};

/** The whole text, and below it what a long file could have scrolled out of sight. */
export function formatProjectFile({ agent, sources, serverFiles, trust }: ProjectFile): string[] {
  const columns = outputColumns();
  const [first = "", ...rest] = wrap(TITLES[trust], columns - 2).map(style.bold);
  const { policy = {}, mcp_servers: servers = {}, $schema: _schema, ...others } = agent;
  const keys = [...Object.keys(others), ...Object.keys(policy).map((key) => `policy.${key}`)];
  const programs = Object.values(servers).filter((server) => "command" in server || "url" in server).length;
  const facts = [
    keys.length > 0 && `It sets: ${keys.join(", ")}`,
    programs > 0 && `It starts or calls ${formatCount(programs, "MCP server")}, unasked and outside any sandbox.`,
    ...serverFiles.map((path) => `It runs: ${visibleLine(path)}`),
  ].filter((fact) => typeof fact === "string");
  return [
    edge("╭", first),
    ...rest.map((row) => edge("│", row)),
    ...sources.flatMap(({ path, text }) => [
      edge("│"),
      ...proseRows(`${visibleLine(path)}:`, columns, style.dim),
      ...exactRows(text.replace(/\n$/, ""), columns),
    ]),
    edge("│"),
    ...facts.flatMap((fact) => proseRows(fact, columns)),
    edge("╰", style.dim("Any change ends the trust.")),
  ];
}

/** Ctrl-C ends the command, which has started nothing yet. */
async function ask<Value>(terminal: Terminal, rows: string[], choices: Choice<Value>[]): Promise<Value> {
  const screen = new Screen();
  const keyboard = new Keyboard(screen, terminal).on("interrupt", () => process.exit(EXIT.cancelled));
  const context = { screen, keyboard, signal: new AbortController().signal };
  try {
    screen.write(rows);
    await dropTypedKeys(context);
    await waitForTypingPause(context);
    return await choose(context, "", choices);
  } finally {
    keyboard.close();
  }
}
