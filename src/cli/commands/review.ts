import { realpathSync } from "node:fs";
import { type Command, Option } from "commander";
import type { ApplyRequest, FileDiff } from "../../api/review.js";
import { formatChangeProgress, type OnChangeProgress } from "../../client/change-progress.js";
import { belongsTo } from "../../client/format.js";
import { type Client, everyItem, type PageQuery } from "../../client/index.js";
import { HoldfastError, invalidRequest, toFailure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { formatCount, shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { listAll, openClient } from "../control-plane.js";
import { DECISION_LABELS, formatFileDiff, OMISSIONS } from "../live/diff.js";
import type { FollowOptions } from "../live/follow.js";
import { addCommand, type JsonOptions, jsonOption, withFollowOptions } from "../options.js";
import { resolveExecutionId, splitOffId } from "../resolve-id.js";
import { formatHint, note, print, printJson, printPaged, printTable } from "../terminal/print.js";

const INTERRUPTED = "If this stopped half way, each file is whole, and the same command finishes the job.";

const OUTCOME_LABELS = { keep: "Kept", discard: "Discarded", undo: "Brought back" };

export function addReviewCommands(program: Command): void {
  program.commandsGroup("Review files:");
  const pathsCommand = (name: string, description: string): Command =>
    addCommand(program, name, description)
      .usage("[options] [execution] [paths...]")
      .argument(
        "[paths...]",
        "an execution (default: the latest in this directory), then paths relative to its workspace",
      );

  pathsCommand("diff", "show what an execution changed")
    .option("--stat", "only count the changed lines of each file")
    .addOption(new Option("--patch", "print the whole session's work, for git apply").conflicts(["stat", "json"]))
    .addOption(jsonOption("the list of changed files"))
    .action(showDiff);
  pathsCommand("keep", "mark an execution's changes as reviewed")
    .addOption(jsonOption("the outcome"))
    .action((words, options) => decideChanges("keep", words, options));
  pathsCommand("discard", "take back an execution's changes; this can be undone")
    .addOption(jsonOption("the outcome"))
    .option(
      "--include-unattributed",
      "in the named paths, also undo what changed during a turn outside the agent's calls",
    )
    .option("--step-back", "in the named paths, take back only the last change, even under a later edit")
    .addOption(new Option("--undo", "take back the latest discard").conflicts(["includeUnattributed", "stepBack"]))
    .action((words, options) => decideChanges(options.undo ? "undo" : "discard", words, options));
  addCommand(program, "apply <execution>", "merge a worktree's changes into your checkout; this can be undone")
    .option("--markers", "where both sides changed the same lines, write conflict markers instead of refusing")
    .addOption(new Option("--undo", "take back the latest apply of the execution's session").conflicts("markers"))
    .addOption(jsonOption("the outcome"))
    .action(apply);
  addCommand(program, "fork <execution>", "start a new session from the end of an execution")
    .addOption(jsonOption("the fork"))
    .action(fork);
  withFollowOptions(
    addCommand(program, "push <execution>", "push the work of a worktree or clone as a branch, through the gate"),
  )
    .requiredOption("-b, --branch <name>", "the branch to push")
    .option("-m, --message <text>", "the commit message for work that is not committed yet")
    .action(push);
}

async function showDiff(words: string[], options: JsonOptions & { stat?: boolean; patch?: boolean }): Promise<void> {
  const client = await openClient();
  const { executionId, paths } = await resolveTarget(client, words);
  if (options.patch) {
    if (paths) throw invalidRequest("--patch covers the whole session; leave out the paths.");
    // Only a file or a pipe can take the exact bytes safely.
    if (process.stdout.isTTY) throw invalidRequest("Send the patch to a file, or to git apply.");
    const patch = await client.executions.patch(executionId);
    const { decodeText } = await import("../../os/text.js");
    // `git apply` passes over the first lines, which name what is left out.
    const preface = /^(?:#.*\n)*/.exec(decodeText(patch))?.[0] ?? "";
    for (const line of preface.split("\n").filter(Boolean)) note(visibleLine(line.slice(2)));
    return printPaged([patch]);
  }
  let incomplete: string | undefined;
  async function list({ cursor }: PageQuery) {
    // A short first page starts the pager at once.
    const limit = cursor ? LIMITS.api.pageItems : undefined;
    const reply = await client.executions.diff(executionId, { cursor, limit, paths });
    if (reply.incomplete && !incomplete) note(visibleLine(reply.incomplete));
    incomplete = reply.incomplete;
    return reply;
  }
  const none = () =>
    incomplete ? "No change was recorded." : paths ? "None of these paths changed." : "No file changed.";
  if (options.json) return printJson({ ...(await listAll(list)), incomplete });
  if (options.stat)
    return printTable(["CHANGE", "LINES", "REVIEW", "PATH"], (await listAll(list)).items.map(toStatRow), none());

  const files = everyItem(list);
  const first = await files.next();
  if (first.done) return note(none());
  async function* diffs(firstFile: FileDiff): AsyncGenerator<string> {
    yield formatFileDiff(firstFile);
    for await (const file of files) yield formatFileDiff(file);
  }
  await printPaged(diffs(first.value));
}

function toStatRow(file: FileDiff): string[] {
  const { kind, omitted, additions, deletions, decision, path, renamed_from, unattributed } = file;
  return [
    kind,
    omitted && omitted !== "ignored" ? OMISSIONS[omitted] : `+${additions} -${deletions}`,
    decision ? DECISION_LABELS[decision] : unattributed ? "unattributed" : "undecided",
    renamed_from ? `${renamed_from} → ${path}` : path,
  ];
}

async function decideChanges(
  action: "keep" | "discard" | "undo",
  words: string[],
  options: JsonOptions & { includeUnattributed?: boolean; stepBack?: boolean },
): Promise<void> {
  const client = await openClient();
  const { executionId, named, paths } = await resolveTarget(client, words);
  if (action === "discard" && !named && !paths) {
    const all = `holdfast discard ${shortId(executionId)}`;
    throw invalidRequest(`Name the paths to discard, or for all of the latest run's: ${all}`);
  }
  const decision = { action, paths, include_unattributed: options.includeUnattributed, step_back: options.stepBack };
  const { onProgress, clear } = showProgress();
  const outcome = await client.executions
    .decideChanges(executionId, decision, { onProgress })
    .finally(clear)
    .catch((error: unknown) => {
      if (action !== "keep" && toFailure(error).code === "unreachable") note(INTERRUPTED);
      throw error;
    });
  if (options.json) return printJson(outcome);
  for (const path of outcome.paths) print(`${OUTCOME_LABELS[action]} ${visibleLine(path)}`);
  if (outcome.paths.length + outcome.left_in_place.length === 0) note(`There was nothing left to ${action}.`);
  for (const notice of outcome.notices ?? []) print(visibleLine(notice));
  if (outcome.undo_command) print(`To undo this discard: ${visibleLine(outcome.undo_command)}`);
}

/** One line that is redrawn in a terminal, and otherwise a line for each stage. */
function showProgress() {
  const redraws = process.stderr.isTTY && process.env.TERM !== "dumb";
  let shown: string | undefined;
  const onProgress: OnChangeProgress = (progress) => {
    const stage = progress?.total ? progress.stage : "";
    if (redraws) process.stderr.write(`\r${formatChangeProgress(progress)}\x1b[K`);
    else if (stage !== shown) note(formatChangeProgress(progress));
    shown = stage;
  };
  return { onProgress, clear: () => redraws && shown !== undefined && process.stderr.write("\r\x1b[K") };
}

async function apply(id: string, { json, ...request }: JsonOptions & ApplyRequest): Promise<void> {
  const client = await openClient();
  const executionId = await resolveExecutionId(client, id);
  const outcome = await client.executions.apply(executionId, request).catch((error: unknown) => {
    if (toFailure(error).code === "unreachable") note(INTERRUPTED);
    throw error;
  });
  if (json) return printJson(outcome);
  const { files, directory, notices } = outcome;
  for (const { kind, path } of files) print(`${kind.padEnd("modified".length)} ${visibleLine(path)}`);
  for (const notice of notices) print(visibleLine(notice));
  if (files.length === 0) return;
  const changed = `${formatCount(files.length, "file")} in ${visibleLine(directory)}`;
  if (request.undo) return print(`Took the changes out of ${changed}.`);
  print(`Changed ${changed}. Nothing was staged or committed.`);
  print(formatHint("To undo this", `holdfast apply ${shortId(executionId)} --undo`));
}

async function fork(id: string, options: JsonOptions): Promise<void> {
  const client = await openClient();
  const made = await client.executions.fork(await resolveExecutionId(client, id));
  if (options.json) return printJson(made);
  print(`Forked ${shortId(made.forked_from)} into ${visibleLine(made.workspace_dir)}`);
  for (const path of made.left_out) print(`Left out ${visibleLine(path)}: no copy is stored`);
  print(formatHint("Continue", `holdfast run --session ${shortId(made.session_id)} "…"`));
}

async function push(id: string, options: FollowOptions & { branch: string; message?: string }): Promise<void> {
  const client = await openClient();
  const { readOwnEnvironment } = await import("../execution-request.js");
  const execution = await client.executions.push(await resolveExecutionId(client, id), {
    branch: options.branch,
    commit_message: options.message,
    environment: await readOwnEnvironment(client),
  });
  const { followAndExit } = await import("../live/follow.js");
  await followAndExit(client, execution.id, options);
}

/** Without an id, only work done in this very directory can be meant. */
async function resolveTarget(client: Client, words: string[]) {
  const { id, rest } = splitOffId(words);
  const paths = rest.length > 0 ? rest : undefined;
  if (id) return { executionId: await resolveExecutionId(client, id), named: true, paths };
  const here = realpathSync(".");
  const { items } = await client.executions.list({ limit: LIMITS.cli.searchedExecutions });
  const latest = items.find((item) => belongsTo(item, here));
  if (latest) return { executionId: latest.id, named: false, paths };
  throw new HoldfastError("not_found", "No recent execution worked in this directory; name one from holdfast list.");
}
