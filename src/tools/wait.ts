// The call stays `running` in the journal while no turn is open. Each later turn asks `recover` whether it is over.
import { z } from "zod";
import { isSameRun, isToldTo, WAIT } from "../domain/execution.js";
import type { Json } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { formatDuration } from "../domain/text.js";
import { addMs, msBetween } from "../domain/time.js";
import { findUnseenMessage, markNotesSeen, recordBackgroundEnd } from "../store/background.js";
import { loadExecution } from "../store/executions.js";
import { formatOutput, listEnded, nameCommands } from "./shell/background.js";
import {
  type BuiltInScope,
  type BuiltInTool,
  type ClearedCall,
  defineArguments,
  type RunOutcome,
  type ToolBehavior,
} from "./tool.js";

const waitSchema = z.strictObject({
  seconds: z.number().nonnegative().max(LIMITS.shell.waitSeconds).describe("The longest that you want to wait."),
});
type WaitArguments = z.infer<typeof waitSchema>;

const preparedSchema = z.object({ since: z.string(), until: z.string() });

export const readWaitTimes = (prepared: Json) => preparedSchema.parse(prepared);

export const waitTool: BuiltInTool = {
  name: WAIT,
  traits: { readOnly: false, changesFiles: "never", inOrder: true, suspends: true },
  create: (scope): ToolBehavior<WaitArguments> => ({
    description:
      "Sleeps until a background command ends, the user sends a message, or the time is up, whichever comes first. " +
      "Returns the output and exit code of each background command that has ended. It costs nothing, however long " +
      "it lasts, so use it with a generous time instead of polling or running `sleep`.",
    ...defineArguments(waitSchema),
    describe: ({ seconds }) => `Wait up to ${formatDuration(seconds * 1000)}`,
    effect: () => ({ kind: "none" }),
    async prepare({ seconds }) {
      const since = scope.store.now();
      return { since, until: addMs(since, Math.ceil(seconds * 1000)) };
    },
    run: (call) => findOutcome(scope, call),
    recover: (call) => findOutcome(scope, call),
  }),
};

async function findOutcome(scope: BuiltInScope, call: ClearedCall<WaitArguments>): Promise<RunOutcome> {
  const { store } = scope;
  const { since, until } = readWaitTimes(call.prepared);
  const execution = await loadExecution(store, scope.executionId);
  const own = execution.background.filter(isToldTo(call.parentCallId));
  const ended = await listEnded(scope, own);
  const running = own.filter((each) => !ended.some(({ command }) => command === each));
  const message = await findUnseenMessage(store, execution);
  // A model may start a command and plan to wait for it, and the command end before that next step.
  const cameTooLate = call.parentCallId === null && scope.background?.justEnded && own.length === 0;
  const now = store.now();

  const causes = [
    ...ended.map(({ summary }) => summary),
    execution.interrupted.some(isSameRun({ callId: call.id, runNumber: call.runNumber })) &&
      "The user interrupted the wait.",
    message !== undefined && "The user sent a message.",
    cameTooLate && "No background command is left, as you were just told. To wait for the time alone, call wait again.",
    now >= until && "The time is up.",
  ].filter((cause) => typeof cause === "string");
  if (causes.length === 0) return { kind: "waiting" };

  const lines = [`Waited ${formatDuration(msBetween(since, now))}.`, ...causes];
  if (running.length > 0) lines.push(`Still running: ${nameCommands(running)}.`);
  return {
    kind: "finished",
    text: [lines.join(" "), ...ended.map((end) => `${end.command.callId}:\n${formatOutput(scope, end)}`)].join("\n\n"),
    async record(locked) {
      if (scope.background) scope.background.justEnded = false;
      for (const end of ended) await recordBackgroundEnd(locked, end);
      if (message !== undefined) markNotesSeen(locked, message);
    },
  };
}
