// Runs the agent's `setup` in a new workspace. Each command is a call like the model's, so policy judges it, and the
// journal keeps it from running twice.
import { CALL_STATUS, type CallRequest, isSettled } from "../domain/call.js";
import { LIMITS } from "../domain/limits.js";
import { argsToRun, type CallRecord } from "../domain/records.js";
import { shorten } from "../domain/text.js";
import { findCall, markDelivered } from "../store/calls.js";
import { addNote } from "../store/notes.js";
import { computeCallId } from "../tools/pipeline/journal.js";
import { MustEnd, type TurnContext } from "./context.js";
import { isStopRequested } from "./lease.js";

const SHOWN_OUTPUT_CHARS = 2000;
const RATIONALE = "The agent's definition lists this under setup, to prepare the new workspace.";

/** True once the model may start. Ends the execution if a command fails. */
export async function runSetup(turn: TurnContext): Promise<boolean> {
  const { store, session, pipeline } = turn;
  const commands = session.workspace.kind === "managed" ? session.workspace.setup : undefined;
  // A plan changes nothing, so its setup waits for the work.
  if (!commands || turn.scope.agent.mode === "plan") return true;

  const calls: CallRecord[] = [];
  for (const [index, command] of commands.entries()) {
    if (await isStopRequested(turn)) return false;
    const request: CallRequest = { key: `setup:${index}`, tool: "execute", args: { command }, rationale: RATIONALE };
    await pipeline.call(request);
    await turn.flush();
    const call = await findCall(store, computeCallId(session.id, request));
    if (!call || !isSettled(call.state)) return false;
    calls.push(call);
    if (hasFailed(call)) break;
  }

  await finishSetup(turn, calls, commands.slice(calls.length));
  const failed = calls.find((call) => endsExecution(turn, call));
  if (!failed) return true;
  const output = shorten(failed.outcome?.text ?? "", SHOWN_OUTPUT_CHARS).trim();
  const message = `The setup command ${describeCall(failed)}, so the model was not started. Start a new task, or continue this session to go on without the rest of the setup.\n${output}`;
  throw new MustEnd({ phase: "FAILED", error: { code: "setup_failed", message: turn.mask.text(message.trim()) } });
}

const hasSucceeded = ({ state, outcome }: CallRecord): boolean => state === "completed" && outcome?.exitCode === 0;

/** A person who declines a command means to go on without it. */
const hasFailed = (call: CallRecord): boolean =>
  !hasSucceeded(call) && !["skipped", "rejected", "abandoned"].includes(call.state);

/** Where an earlier execution was cancelled in its setup, the model is told, and takes it from there. */
const endsExecution = ({ execution }: TurnContext, call: CallRecord): boolean =>
  hasFailed(call) && call.executionId === execution.id;

function describeCall(call: CallRecord): string {
  const exitCode = call.state === "completed" ? call.outcome?.exitCode : undefined;
  const ending = exitCode === undefined ? `ended as ${CALL_STATUS[call.state]}` : `exited with ${exitCode}`;
  return `${formatCommand(String(argsToRun(call).command))} ${ending}`;
}

const formatCommand = (command: string): string => `\`${shorten(command, LIMITS.executions.shownCallChars)}\``;

async function finishSetup(turn: TurnContext, calls: CallRecord[], notRun: string[]): Promise<void> {
  const baseSnapshot = await turn.ledger.snapshot();
  const lines = [
    "Before you started, the commands that prepare this workspace did not all succeed:",
    ...calls.map((call) => `- ${describeCall(call)}${call.comment ? `. The user said: ${call.comment}` : ""}`),
    ...notRun.map((command) => `- ${formatCommand(command)} was not run`),
    ...(calls.some((call) => endsExecution(turn, call))
      ? [`That stopped this request before you saw it:\n${turn.input.message}`]
      : []),
  ];
  await turn.write(async (locked) => {
    const { id: sessionId, workspace } = locked.session;
    if (workspace.kind !== "managed") return;
    // What setup wrote is not the task's work.
    const worktree = workspace.worktree && { baseSnapshot, ...workspace.worktree };
    locked.updateSession({ workspace: { ...workspace, worktree, setup: undefined } });
    // The model never asked for these calls, so no engine is owed their results.
    await markDelivered(
      locked,
      calls.map(({ id }) => id),
    );
    if (!calls.every(hasSucceeded))
      await addNote(locked, { sessionId, executionId: null, text: turn.mask.text(lines.join("\n")) });
  });
}
