// Commands that run on after their call has returned: what became of them, and `stop_command`.
import { z } from "zod";
import { commandsDirectory } from "../../config/home.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import type { BackgroundCommand, Run } from "../../domain/execution.js";
import { LIMITS } from "../../domain/limits.js";
import { firstChars, formatDuration } from "../../domain/text.js";
import { type RunAddress, spoolPath } from "../../shell/claim.js";
import type { CommandOutcome } from "../../shell/shell.js";
import { type BackgroundEnd, recordBackgroundEnd } from "../../store/background.js";
import { outputBlobKey, readFileLazily } from "../../store/blobs/blobs.js";
import { loadExecution } from "../../store/executions.js";
import {
  type BuiltInScope,
  type BuiltInTool,
  type ClearedCall,
  defineArguments,
  type Finished,
  failedResult,
  runAgain,
  type ToolBehavior,
} from "../tool.js";
import { listChangeableInputs } from "./inputs/find.js";
import { createCommandNetwork } from "./network.js";
import { readCommandResult, readSpoolTail } from "./output.js";

const TITLE_CHARS = 80;
const RECORDS_GONE = "Its records are on another host, or were deleted.";

type OutputScope = Pick<BuiltInScope, "home" | "sessionId" | "blobs" | "masked" | "log">;

export const toRunAddress = ({ home, sessionId }: Pick<OutputScope, "home" | "sessionId">, run: Run): RunAddress => ({
  commandsDir: commandsDirectory(home, sessionId),
  callId: run.callId,
  runNumber: run.runNumber,
});

export const nameCommands = (commands: readonly BackgroundCommand[]): string =>
  commands.map(({ callId, title }) => `${callId} (\`${title}\`)`).join(", ");

export const listBackground = async (scope: BuiltInScope): Promise<BackgroundCommand[]> =>
  scope.background?.isUsed ? (await loadExecution(scope.store, scope.executionId)).background : [];

export async function checkRoomInBackground(scope: BuiltInScope): Promise<void> {
  const background = await listBackground(scope);
  if (background.length < LIMITS.shell.backgroundCommands) return;
  const message = `At most ${LIMITS.shell.backgroundCommands} commands can be in the background; call wait, or stop_command for one of ${nameCommands(background)}.`;
  throw new HoldfastError("invalid_arguments", message);
}

/** The result of the call that started a command. Storing it puts the command on its execution's list. */
export async function startedInBackground(
  scope: BuiltInScope,
  { id: callId, runNumber, parentCallId, clearedBy, args: { command } }: ClearedCall<{ command: string }>,
  remarks: string[],
): Promise<Finished> {
  const line = command.trim().replace(/\s+/g, " ");
  const title = line.length > TITLE_CHARS ? `${firstChars(line, TITLE_CHARS - 1)}…` : line;
  const inputs = clearedBy === "person" ? await listChangeableInputs(command, scope) : undefined;
  const started = `Started in the background as ${callId}. You will be told when it ends; call wait to sleep until then.`;
  if (scope.background) scope.background.isUsed = true;
  return {
    kind: "finished",
    text: [started, ...remarks].join("\n"),
    background: "running",
    record(locked) {
      const entry = {
        callId,
        runNumber,
        title,
        startedAt: locked.now,
        parentCallId: parentCallId ?? undefined,
        inputs,
      };
      locked.update({ background: [...locked.execution.background, entry] });
    },
  };
}

/** Those of the commands that have ended. Nothing is recorded but their output. */
export async function listEnded(
  scope: OutputScope & Pick<BuiltInScope, "shell">,
  commands: readonly BackgroundCommand[],
): Promise<BackgroundEnd[]> {
  const ended: BackgroundEnd[] = [];
  for (const command of commands) {
    const outcome = await scope.shell.findOutcome(toRunAddress(scope, command));
    if (outcome) ended.push(await describeEnd(scope, command, outcome));
  }
  return ended;
}

export function toEnd(outcome: CommandOutcome): NonNullable<BackgroundCommand["end"]> {
  if (outcome.kind !== "exited") return { state: "unknown" };
  return { state: outcome.stoppedBy || outcome.exit.timed_out ? "stopped" : "exited", exitCode: outcome.exit.code };
}

async function describeEnd(
  scope: OutputScope,
  command: BackgroundCommand,
  outcome: CommandOutcome,
): Promise<BackgroundEnd> {
  const subject = `The background command \`${command.title}\``;
  if (outcome.kind !== "exited") {
    const { end } = command;
    if (end?.exitCode !== undefined) {
      const summary = `${subject} ${end.state === "stopped" ? "was stopped" : "ended"} with exit code ${end.exitCode}.`;
      return { command, ...end, summary, text: `Its output is gone. ${RECORDS_GONE}` };
    }
    await keepOutput(scope, command);
    const summary = `${subject} has an unknown outcome: it may or may not have had its effect, and it was not run again.`;
    const cause = outcome.kind === "unknown" ? outcome.explanation : RECORDS_GONE;
    return { command, state: "unknown", summary, text: `${cause} Check before you rely on it or repeat it.` };
  }
  const { exit, stoppedBy } = outcome;
  const result = await readCommandResult(scope, command.callId, spoolPath(toRunAddress(scope, command)), exit);
  if (result.outputBytes === undefined) await keepOutput(scope, command);
  const how = stoppedBy ? `was stopped by the ${stoppedBy}` : exit.timed_out ? "timed out" : "ended";
  return {
    command,
    ...toEnd(outcome),
    summary: `${subject} ${how} after ${formatDuration(exit.duration_ms)}, with exit code ${exit.code}.`,
    text: result.text,
    outputBytes: exit.output_bytes,
  };
}

/** The end of a command that still runs, and is about to be killed with its execution. */
export async function describeUnfinished(scope: OutputScope, command: BackgroundCommand): Promise<BackgroundEnd> {
  await keepOutput(scope, command);
  const summary = `The background command \`${command.title}\` had not finished when its task ended.`;
  const text = await readSpoolTail(spoolPath(toRunAddress(scope, command)), scope.masked);
  return { command, state: "stopped", summary, text };
}

/** The call's own result has none of the output, so `read_output` and the API need even a short one stored. */
async function keepOutput(scope: OutputScope, command: BackgroundCommand): Promise<void> {
  const { callId } = command;
  await scope.blobs
    .put(outputBlobKey(scope.sessionId, callId), readFileLazily(spoolPath(toRunAddress(scope, command))))
    .catch((error: unknown) => scope.log.warn({ callId, error: errorMessage(error) }, "output.not_kept"));
}

/** The output of a command that has ended, and what the sandbox's network refused meanwhile. */
export function formatOutput(scope: BuiltInScope, { command, text, exitCode }: BackgroundEnd): string {
  const { sandbox } = scope.agent;
  const network = sandbox ? createCommandNetwork(scope, sandbox === true ? {} : sandbox) : undefined;
  const refusals = network?.explain({ kind: "finished", text, exitCode }, Date.parse(command.startedAt)) ?? [];
  return [text, ...refusals.map((refusal) => `[${refusal}]`)].join("\n");
}

const stopSchema = z.strictObject({ call_id: z.string().max(128).describe("The id that `execute` gave the command.") });

export const stopCommandTool: BuiltInTool = {
  name: "stop_command",
  traits: { readOnly: false, changesFiles: "never", inOrder: true },
  create: (scope): ToolBehavior<z.infer<typeof stopSchema>> => ({
    description: "Stops a background command with all of its processes, and returns its output.",
    ...defineArguments(stopSchema),
    describe: (args) => `Stop the background command ${args.call_id}`,
    effect: () => ({ kind: "none" }),
    recover: runAgain,
    async run({ args }, { signal }) {
      const background = await listBackground(scope);
      const command = background.find(({ callId }) => callId === args.call_id);
      if (!command) {
        const others = background.length > 0 ? `These are: ${nameCommands(background)}.` : "None is.";
        return failedResult(`${args.call_id} is not a background command that is running. ${others}`);
      }
      const run = toRunAddress(scope, command);
      await scope.shell.stop(run, "agent");
      const outcome =
        (await scope.shell.findOutcome(run)) ?? (await scope.shell.attach(run, { signal, onProgress() {} }));
      const end = await describeEnd(scope, command, outcome);
      return {
        kind: "finished",
        text: `${end.summary}\n${formatOutput(scope, end)}`,
        record: async (locked) => void (await recordBackgroundEnd(locked, end)),
      };
    },
  }),
};
