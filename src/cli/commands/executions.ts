import { type Command, Option } from "commander";
import { hasFilters, RUN_STATES, toExecutionFilter } from "../../client/filters.js";
import { formatAge, formatCheckout, formatCost, formatState, formatUsage, PHASE_LABELS } from "../../client/format.js";
import type { Client, ExecutionSummary, Phase } from "../../client/index.js";
import { findShellCommand } from "../../client/narration.js";
import { HoldfastError, invalidRequest } from "../../domain/errors.js";
import { hasEnded } from "../../domain/execution.js";
import { shortId } from "../../domain/text.js";
import { visibleProse } from "../../domain/visible.js";
import { noteFaults, openClient } from "../control-plane.js";
import { type FilterOptions, toFilters, withFilterOptions } from "../filter-options.js";
import { readMessage } from "../input.js";
import { addCommand, type JsonOptions, jsonOption, wholeNumber } from "../options.js";
import { findExecutionToRead, findExecutionToSteer, splitOffId } from "../resolve-id.js";
import {
  note,
  outputColumns,
  print,
  printFields,
  printJson,
  printList,
  printPaged,
  printReply,
} from "../terminal/print.js";

const TO_READ = "default: the only open one, else the latest";
const PAGE_ITEMS = 100;
const MAX_CHECKOUT_COLUMNS = 28;

const CONTROL_COMMANDS = [
  ["pause", "let the running command finish, and start nothing new"],
  ["resume", "let a paused execution go on"],
  ["cancel", "stop an execution and its commands for good"],
] as const;

const CONTROL_REPLIES = {
  pause: (id: string) =>
    `Pausing ${id}: a running command finishes, and nothing new starts. To go on: holdfast resume ${id}`,
  resume: (id: string) => `Resumed ${id}. Follow it: holdfast watch ${id}`,
  cancel: (id: string) => `Cancelling ${id}.`,
};

interface ListOptions extends JsonOptions, FilterOptions {
  session?: string;
  phase?: string;
  limit: number;
  cursor?: string;
}

interface OutputOptions extends JsonOptions {
  offset?: number;
  limit?: number;
  raw?: boolean;
}

export function addExecutionCommands(program: Command): void {
  program.commandsGroup("Look and steer:");
  withFilterOptions(addCommand(program, "list", "list executions, newest first"), RUN_STATES)
    .option("-s, --session <id>", "only this session's")
    .addOption(new Option("--phase <phase>", "only those in this one phase of the API").conflicts("state"))
    .option("-n, --limit <n>", "how many", wholeNumber(1), 20)
    .option("--cursor <cursor>", "go on from the next_cursor of an earlier list")
    .addOption(jsonOption("the list"))
    .action(listExecutions);
  addCommand(program, "status", "show how an execution stands")
    .argument("[execution]", TO_READ)
    .addOption(jsonOption("the execution"))
    .action(showStatus);
  addCommand(program, "output", "page through all that a call printed")
    .argument("[execution]", TO_READ)
    .argument("[call]", "an id from holdfast status; default: the latest command")
    .option("--offset <bytes>", "start here", wholeNumber(0))
    .option("--limit <bytes>", "print one page of this size", wholeNumber(1))
    .option("--raw", "do not escape control characters")
    .addOption(jsonOption("one page"))
    .action(showOutput);
  addCommand(program, "steer", "send a message that a running agent reads at its next step")
    .usage("[options] [execution] <message...>")
    .argument("<message...>", "the message, or - to read it from standard input")
    .addOption(jsonOption("the execution"))
    .action(steer);
  addCommand(program, "interrupt", "stop the running command or wait, and let the agent go on")
    .argument("[execution]", "default: the only open one")
    .argument("[call]", "an id from holdfast status, such as a background command's")
    .addOption(jsonOption("the execution"))
    .action(interrupt);
  for (const [name, description] of CONTROL_COMMANDS) {
    addCommand(program, name, description)
      .argument("[execution]", "default: the only one that it could be")
      .addOption(jsonOption("the execution"))
      .action(async (id: string | undefined, options: JsonOptions) => {
        const client = await openClient();
        const execution = await client.executions[name](await findExecutionToSteer(client, id, name === "resume"));
        const shown = shortId(execution.id);
        const ended = `${shown} has ended: ${formatState(execution)}.`;
        printReply(options, execution, hasEnded(execution.phase) ? ended : CONTROL_REPLIES[name](shown));
      });
  }
}

async function listExecutions(words: string[], options: ListOptions): Promise<void> {
  const filters = toFilters(words, options);
  const phase = options.phase && { phase: parsePhase(options.phase) };
  const filter = { ...toExecutionFilter(filters), ...phase, session_id: options.session };
  const client = await openClient();
  const items: ExecutionSummary[] = [];
  let cursor = options.cursor ?? null;
  do {
    const limit = Math.min(PAGE_ITEMS, options.limit - items.length);
    const page = await client.executions.list({ ...filter, cursor, limit });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor !== null && items.length < options.limit);

  const none =
    hasFilters(filters) || phase || filter.session_id
      ? "No execution matches."
      : 'Nothing has run yet. Start with: holdfast run "task"';
  const { clip } = await import("../terminal/layout.js");
  await printList(options, { items, next_cursor: cursor }, none, (item) => ({
    EXECUTION: shortId(item.id),
    SESSION: shortId(item.session_id),
    STATE: formatState(item),
    STARTED: formatAge(item.created_at),
    COST: formatCost(item.usage),
    WHERE: clip(formatCheckout(item), MAX_CHECKOUT_COLUMNS),
    TASK: item.title,
  }));
  if (cursor !== null && !options.json) note("There are more; raise --limit to see them.");
}

/** Takes the API's name for a phase or the word that lists show. */
function parsePhase(text: string): Phase {
  const phases = Object.keys(PHASE_LABELS) as Phase[];
  const phase = phases.find((name) => [name.toLowerCase(), PHASE_LABELS[name]].includes(text.toLowerCase()));
  if (phase) return phase;
  throw invalidRequest(`"${text}" is not a phase; use one of ${phases.join(", ")}.`);
}

async function showStatus(id: string | undefined, options: JsonOptions): Promise<void> {
  const client = await openClient();
  await noteFaults(client);
  const execution = await client.executions.get(await findExecutionToRead(client, id));
  if (options.json) return printJson(execution);

  const { workspace, error } = execution;
  printFields({
    Execution: execution.id,
    Session: execution.session_id,
    Task: execution.title,
    Model: execution.model,
    State: formatState(execution),
    Reason: execution.waiting_for?.message,
    Error: error && `${error.message} (${error.code})`,
    Workspace: workspace.path ?? [workspace.repo, workspace.ref].filter(Boolean).join(" at "),
    Branch: workspace.worktree ? undefined : execution.branch,
    Worktree: workspace.worktree && `${workspace.worktree.branch}, from ${workspace.worktree.source}`,
    Started: `${formatAge(execution.created_at)}, by ${execution.submitted_by}`,
    Usage: formatUsage(execution.usage),
  });
  const { statusLines } = await import("../live/summary.js");
  const lines = statusLines(execution, outputColumns());
  if (lines.length > 0) print(lines.join("\n"));
}

async function showOutput(id: string | undefined, call: string | undefined, options: OutputOptions): Promise<void> {
  const client = await openClient();
  const executionId = await findExecutionToRead(client, id);
  const callId = call ?? (await findLatestCommandId(client, executionId));
  const read = (offset?: number) => client.executions.output(executionId, callId, { offset, limit: options.limit });
  const first = await read(options.offset);
  if (options.json) return printJson(first);

  async function* pieces(): AsyncGenerator<string> {
    let carried = "";
    for (let piece = first; ; piece = await read(piece.next_offset ?? 0)) {
      const last = piece.next_offset === null || options.limit !== undefined;
      const text = carried + piece.text;
      // A page may end in the middle of a CRLF.
      carried = !last && text.endsWith("\r") ? "\r" : "";
      const whole = text.slice(0, text.length - carried.length);
      yield options.raw ? whole : visibleProse(whole);
      if (last) return;
    }
  }
  await printPaged(pieces());
  if (options.limit !== undefined && first.next_offset !== null) {
    note(`\nThere is more, ${first.size} bytes in all; go on with --offset ${first.next_offset}.`);
  }
}

async function findLatestCommandId(client: Client, executionId: string): Promise<string> {
  const { tool_calls: calls } = await client.executions.get(executionId);
  const call = calls.findLast((each) => findShellCommand(each) !== undefined && each.output !== undefined);
  if (call) return call.id;
  throw new HoldfastError("not_found", "No command of this execution has finished; name a call from holdfast status.");
}

async function interrupt(first: string | undefined, second: string | undefined, options: JsonOptions): Promise<void> {
  const [id, callId] = first?.startsWith("call_") ? [second, first] : [first, second];
  const client = await openClient();
  const execution = await client.executions.interrupt(await findExecutionToSteer(client, id), { call_id: callId });
  printReply(options, execution, `Interrupting ${shortId(execution.id)}: the agent is told, and goes on.`);
}

async function steer(words: string[], options: JsonOptions): Promise<void> {
  const { id, rest } = splitOffId(words);
  const message = await readMessage(rest, "The message");
  const client = await openClient();
  const execution = await client.executions.steer(await findExecutionToSteer(client, id), message);
  const waits = execution.pending_approvals.length > 0 ? " A message approves nothing: it still waits for you." : "";
  printReply(options, execution, `Sent to ${shortId(execution.id)}, which reads it at its next step.${waits}`);
}
