import { type Command, Option } from "commander";
import { hasFilters, toApprovalFilter, WAITING_STATES } from "../../client/filters.js";
import type { Approval, DecidedApproval, Execution } from "../../client/index.js";
import { describeEditedCall, findShellCommand } from "../../client/narration.js";
import { HoldfastError } from "../../domain/errors.js";
import type { JsonObject } from "../../domain/json.js";
import { formatCount, shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import type { Answer } from "../approvals/prompt.js";
import { listAll, openClient, retryWhileUnavailable } from "../control-plane.js";
import { EXIT } from "../exit.js";
import { type FilterOptions, toFilters, withFilterOptions } from "../filter-options.js";
import { parseCallArguments } from "../input.js";
import { addCommand, type JsonOptions, jsonOption } from "../options.js";
import { findApprovalToDecide } from "../resolve-id.js";
import { hasTerminal, note, outputColumns, print, printJson, printReply } from "../terminal/print.js";
import { style } from "../terminal/style.js";

const EDIT_OPTIONS = ["edit", "command", "args"];

type Verb = "approve" | "skip" | "reject";

interface DecideOptions extends JsonOptions {
  binding?: string;
  comment?: string;
  edit?: boolean;
  command?: string;
  args?: string;
  all?: boolean;
  always?: boolean;
  acceptDrift?: boolean;
}

export function addApprovalCommands(program: Command): void {
  program.commandsGroup("Decide:");
  withFilterOptions(
    addCommand(program, "approvals", "show the calls and questions that wait for a person"),
    WAITING_STATES,
  )
    .addOption(jsonOption("the list"))
    .action(listApprovals);

  const decision = (verb: Verb, description: string): Command =>
    addCommand(program, verb, description)
      .argument("[approval]", "default: the only one that waits")
      .option("--binding <binding>", "for scripts: the approval's binding, in place of being asked")
      .option("-c, --comment <text>", "words for the agent")
      .addOption(jsonOption("the approval"))
      .action((id, options) => decide(verb, id, options));

  decision("approve", "show a held call, and let it run")
    .addOption(new Option("-e, --edit", "edit the call first").conflicts(["binding", "command", "args"]))
    .addOption(new Option("--command <command>", "run this shell command instead").conflicts("args"))
    .option("--args <json>", "run the call with these arguments instead")
    .addOption(new Option("--all", "also every other call of this tool in this execution").conflicts(EDIT_OPTIONS))
    .addOption(
      new Option("--always", "also store the rule that the approval suggests").conflicts(["all", ...EDIT_OPTIONS]),
    )
    .option("--accept-drift", "do not ask again in this execution when the workspace changes");
  decision("skip", "let the agent carry on without a held call, or an answer");
  decision("reject", "refuse a held call, and tell the agent not to try it again");
}

async function listApprovals(words: string[], options: JsonOptions & FilterOptions): Promise<void> {
  const filters = toFilters(words, options);
  const filter = toApprovalFilter(filters);
  const client = await openClient();
  const approvals = await listAll((page) => client.approvals.list({ ...page, ...filter }));
  if (options.json) return printJson(approvals);
  if (approvals.items.length === 0)
    return note(hasFilters(filters) ? "No waiting call matches." : "Nothing is waiting for approval.");

  const { formatCard, formatDecisionCommands, withFullDirectory } = await import("../approvals/card.js");
  const { clip } = await import("../terminal/layout.js");
  const columns = outputColumns();
  let execution: Execution | undefined;
  for (const approval of approvals.items) {
    if (execution) print();
    if (execution?.id !== approval.execution_id) {
      execution = await client.executions.get(approval.execution_id);
      const task = visibleLine(execution.title);
      print(`${style.cyan("›")} ${style.bold(clip(task, columns - 2))}`);
    }
    const [verb, others] = approval.reason === "question" ? ["answer", "skip"] : ["approve", "skip, reject"];
    const commands = hasTerminal()
      ? [`  holdfast ${verb} ${shortId(approval.id)}  ${style.dim(`(or ${others})`)}`]
      : formatDecisionCommands(approval);
    const card = formatCard(withFullDirectory(approval, execution.workspace), { columns, withRationale: true });
    print([...card, ...commands].join("\n"));
  }
}

async function decide(verb: Verb, id: string | undefined, options: DecideOptions): Promise<void> {
  const client = await openClient();
  const approval = await findApprovalToDecide(client, id, verb === "approve" ? "call" : undefined);
  const asked: Answer = {
    action: options.all ? "approve_all" : verb,
    comment: options.comment,
    args: editedArguments(approval, options),
    accept_drift: options.acceptDrift,
    always_allow: options.always,
  };
  // A script gives the binding, and needs none of the prompts.
  const answer =
    options.binding === undefined
      ? await (await import("../approvals/confirm.js")).confirmDecision(client, approval, asked, options)
      : asked;
  if (!answer) {
    note("Nothing was decided.");
    process.exitCode = EXIT.failed;
    return;
  }
  const decision = { ...answer, binding: options.binding ?? approval.binding };
  const decided = await retryWhileUnavailable(() => client.approvals.decide(approval.id, decision));
  // The decision has counted, whether or not this read succeeds.
  const report = options.json ? undefined : await client.approvals.get(decided.id).catch(() => undefined);
  printReply(options, decided, formatOutcome(decided, report?.waiting_for));
}

function editedArguments(approval: Approval, { command, args }: DecideOptions): JsonObject | undefined {
  if (command === undefined) return args === undefined ? undefined : parseCallArguments(args);
  if (findShellCommand(approval) !== undefined) return { ...approval.args, command };
  throw new HoldfastError("invalid_arguments", `This is a call to ${approval.tool}, not a shell command; use --args.`);
}

function formatOutcome(approval: DecidedApproval, waitingFor: string | undefined): string {
  const { id, tool, args, edited_args, state, execution_id, approvals_needed, approved_by } = approval;
  if (state === "open") {
    return `Your approval counts. ${shortId(id)} needs ${formatCount(approvals_needed - approved_by.length, "more approver")}.`;
  }
  const edit = edited_args
    ? ` as edited: ${describeEditedCall({ tool, args: edited_args })}\nThe agent asked for: ${describeEditedCall({ tool, args })}\n`
    : ". ";
  const notYet = waitingFor ? `It has not run yet. ${visibleLine(waitingFor)}\n` : "";
  return `${shortId(id)} is ${state}${edit}${notYet}Follow the agent: holdfast watch ${shortId(execution_id)}`;
}
