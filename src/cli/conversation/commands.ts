// What a person can type in a conversation besides a message.
import { invalidRequest } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { PRESET_NAMES } from "../../domain/presets.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { formatFileDiff } from "../live/diff.js";
import { wrap } from "../terminal/layout.js";
import { style } from "../terminal/style.js";
import type { Session } from "./session.js";

export interface CommandHost {
  session: Session;
  columns: number;
  /** Lines that are safe to print as they are. */
  write(lines: string[]): void;
  say(text: string): void;
  reviewPlan(): void;
  end(how: "exit" | "new"): void;
}

export interface ConversationCommand {
  name: string;
  argumentHint?: string;
  description: string;
  run(host: CommandHost, argument: string): void | Promise<void>;
}

/** What other agents call the same commands. */
const ALIASES = new Map([
  ["quit", "exit"],
  ["clear", "new"],
]);

const MODES = ["work", "plan"] as const;

const KEYS = [
  ["Enter", "send; while the agent works, it reads the message at its next step"],
  ["Alt-Enter, Ctrl-J", "start a new line, as does \\ before Enter"],
  ["Up, Down", "go through earlier messages"],
  ["Tab", "complete a command or a path"],
  ["Ctrl-T", "put a prompt aside, to write a message first"],
  ["Esc", "interrupt the running command; the agent goes on"],
  ["Ctrl-C", "clear the message, or leave"],
  ["Ctrl-D", "leave; the work goes on"],
] as const;

export const COMMANDS: ConversationCommand[] = [
  {
    name: "model",
    argumentHint: "<provider>:<name>",
    description: "show or change the model",
    async run(host, name) {
      if (!name) return host.say(`The model is ${host.session.model}. To change it: /model <provider>:<name>`);
      await host.session.chooseModel(name);
      confirmChoice(host, `The model is ${host.session.model}`);
    },
  },
  {
    name: "mode",
    argumentHint: MODES.join("|"),
    description: "let the agent work, or only read and plan",
    run: (host, word) =>
      word
        ? chooseMode(host, word)
        : host.say(`The mode is ${host.session.mode}. To change it: /mode ${MODES.join("|")}`),
  },
  {
    name: "plan",
    description: "decide on the plan that waits, or else switch to plan mode",
    run: (host) => (host.session.hasOpenPlan ? host.reviewPlan() : chooseMode(host, "plan")),
  },
  {
    name: "preset",
    argumentHint: PRESET_NAMES.join("|"),
    description: "change what runs without asking",
    run(host, word) {
      host.session.choosePreset(pickWord(PRESET_NAMES, word));
      confirmChoice(host, `The preset is ${host.session.choices.preset}`);
    },
  },
  { name: "diff", description: "show the latest changes to files", run: showDiff },
  {
    name: "cancel",
    description: "stop the work on this message",
    async run({ session, say }) {
      const open = session.openExecution;
      if (open) await (await session.reconnect()).executions.cancel(open.id);
      else say("The agent is not working.");
    },
  },
  { name: "new", description: "leave, and start another conversation", run: ({ end }) => end("new") },
  { name: "help", description: "list the commands and keys", run: showHelp },
  { name: "exit", description: "leave; the work goes on", run: ({ end }) => end("exit") },
];

/** The skills of a workspace on this machine, as `/` offers them. */
export async function listSkillCommands(workspaceDir: string, directories?: string[]) {
  const { listSkills } = await import("../../turn/skills.js");
  return (await listSkills(workspaceDir, directories))
    .filter(({ name, forUser }) => forUser && !COMMANDS.some((command) => command.name === name))
    .map(({ name, description, argumentHint }) => ({
      name,
      description: visibleLine(description),
      argumentHint: visibleLine(argumentHint),
    }));
}

/** Anything else that starts with a slash is a skill or a path, and goes to the agent. */
export function parseCommand(message: string): { command: ConversationCommand; argument: string } | undefined {
  const [, typed = "", argument = ""] = /^\/(\w+)(?:\s+(.*))?$/s.exec(message) ?? [];
  const name = ALIASES.get(typed.toLowerCase()) ?? typed.toLowerCase();
  const command = COMMANDS.find((each) => each.name === name);
  if (!command) return undefined;
  if (argument && !command.argumentHint) throw invalidRequest(`/${command.name} takes nothing after it.`);
  return { command, argument };
}

function pickWord<Word extends string>(words: readonly Word[], typed: string): Word {
  const word = words.find((each) => each === typed.toLowerCase());
  if (word) return word;
  throw invalidRequest(`Choose one of: ${words.join(", ")}.`);
}

function chooseMode(host: CommandHost, word: string): void {
  const { session } = host;
  session.choices.mode = pickWord(MODES, word);
  confirmChoice(host, `The mode is ${session.mode}`);
}

function confirmChoice({ session, say }: CommandHost, choice: string): void {
  say(`${choice} from your next message${session.openExecution ? " after this work has ended" : ""}.`);
}

async function showDiff({ session, write, say }: CommandHost): Promise<void> {
  const { executions } = await session.reconnect();
  for (const { id } of session.executions.slice(-LIMITS.cli.replayedExecutions).reverse()) {
    const { items, next_cursor, incomplete } = await executions.diff(id);
    if (incomplete) say(incomplete);
    if (items.length === 0) continue;
    write([
      "",
      ...items.flatMap((file) =>
        formatFileDiff(file)
          .trimEnd()
          .split("\n")
          .map((line) => `  ${line}`),
      ),
    ]);
    return next_cursor ? say(`There is more: holdfast diff ${shortId(id)}`) : undefined;
  }
  say("No file has changed lately.");
}

function showHelp({ write, columns }: CommandHost): void {
  const rows = [
    ...COMMANDS.map(({ name, description }) => [`/${name}`, description] as const),
    ["/<skill>", "call a skill; type / to see them"] as const,
    ...KEYS,
  ];
  const width = Math.max(...rows.map(([label]) => label.length));
  const lines = rows.flatMap(([label, text]) =>
    wrap(text, Math.max(width, columns - width - 4)).map(
      (row, index) => `  ${style.cyan((index === 0 ? label : "").padEnd(width))}  ${row}`,
    ),
  );
  write(["", ...lines]);
}
