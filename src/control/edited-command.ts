import type { Effect } from "../domain/effect.js";
import type { JsonObject } from "../domain/json.js";
import { executeArguments } from "../tools/shell/index.js";

/** Reads edited arguments of the shell tool. Other tools are known only to the worker. */
export function editedCommand(tool: string, args: JsonObject): { effect: Effect; message: string } | undefined {
  if (tool !== "execute") return undefined;
  const { command } = executeArguments.parse(args);
  // Only the worker knows the confinement. Assuming the best leaves just the rules that deny in any case.
  return { effect: { kind: "shell", command, confinement: "sandboxed" }, message: `Execute command: ${command}` };
}
