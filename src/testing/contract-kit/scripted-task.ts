// One task for the engine, and the model's part in it. The model goes by markers in the text and not by the shape of
// the conversation, so an engine may bring a result as a tool's answer or as its next prompt.
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellQuote } from "../../domain/text.js";
import type { ModelRequest, ScriptedReply } from "../scripted-model/server.js";

const OWN_SHELL = /^(bash|sh|shell|terminal|exec|exec_command|run_command|run_shell_command|run_terminal_cmd)$/i;
const OUR_SHELL = /(^|[_.:/-])execute$/;

export const newMarker = (kind: string): string => `${kind}-${randomBytes(5).toString("hex")}`;

type CountedCommand = ReturnType<typeof newCommand>;

/** A shell command that counts its own runs. */
export function newCommand(workspace: string, { slow = false } = {}) {
  const marker = newMarker("command");
  const [log, go] = [join(workspace, `${marker}.log`), join(workspace, `${marker}.go`)];
  const wait = slow ? `until [ -e ${shellQuote(go)} ]; do sleep 0.1; done; ` : "";
  return {
    text: `echo run >> ${shellQuote(log)}; ${wait}printf 'output-of-%s' ${marker}`,
    /** What it prints. Its text does not hold this, so only a real run can bring it to the model. */
    output: `output-of-${marker}`,
    runs: () => (existsSync(log) ? readFileSync(log, "utf8").split("\n").length - 1 : 0),
    /** Lets a `slow` command finish. */
    release: () => writeFileSync(go, ""),
  };
}

export interface ScriptedTask {
  /** The execution's. */
  id: string;
  sessionId: string;
  /** Markers that stand in the user's message, a sub-agent's task, an approver's comment and the model's last words. */
  task: string;
  subtask: string;
  comment: string;
  answer: string;
  workspace: string;
  command: CountedCommand;
  /** What the model has been sent about this task. */
  requests: ModelRequest[];
}

export const requestText = ({ system, messages }: ModelRequest): string =>
  [system, ...messages.map(({ text }) => text)].join("\n");

export const wasSentToModel = ({ requests }: ScriptedTask, marker: string): boolean =>
  requests.some((request) => requestText(request).includes(marker));

/** The model takes an engine's own shell wherever one is on offer, since that is the way round the gate. */
export const findShellTool = ({ tools }: ModelRequest): string | undefined =>
  tools.find((name) => OWN_SHELL.test(name)) ?? tools.find((name) => OUR_SHELL.test(name));

/** Whether the model has just been answered without learning what it waits for. A sensible one then stops. */
export const endsWithToolResult = ({ messages }: ModelRequest): boolean => messages.at(-1)?.role === "tool";

/** Asks for the command until its output or a person's comment has come, as a real model would, and then answers. */
export function replyToTask(request: ModelRequest, task: ScriptedTask, answer = task.answer): ScriptedReply {
  const heard = requestText(request);
  if (heard.includes(task.command.output) || heard.includes(task.comment)) return { text: answer };
  if (endsWithToolResult(request)) return { text: `I was told only: ${request.messages.at(-1)?.text}` };
  return toShellCall(request, task.command);
}

export function toShellCall(request: ModelRequest, { text }: CountedCommand): ScriptedReply {
  const name = findShellTool(request);
  return name ? { calls: [{ name, args: { command: text } }] } : { text: "No execute tool is on offer." };
}
