// A shell reads a script as it goes. So what an approved background command runs must stay as it was until it ends.
import { resolve } from "node:path";
import { HoldfastError } from "../../../domain/errors.js";
import type { BackgroundCommand } from "../../../domain/execution.js";
import { isWithin } from "../../../domain/paths.js";
import { changeIntentSchema } from "../../files/fenced-change.js";
import type { BuiltInScope, Tool } from "../../tool.js";
import { listBackground, nameCommands, toRunAddress } from "../background.js";

/** The background commands that a person approved and that still run. */
export async function listApprovedRunning(scope: BuiltInScope): Promise<BackgroundCommand[]> {
  const running: BackgroundCommand[] = [];
  for (const command of await listBackground(scope))
    if (command.inputs?.length && !(await scope.shell.findOutcome(toRunAddress(scope, command)))) running.push(command);
  return running;
}

const explainInUse = (subject: string, commands: readonly BackgroundCommand[]): string =>
  `${subject} cannot be changed while ${nameCommands(commands)} runs, because a person approved that command as it is. Call wait or stop_command first.`;

/** Makes a file tool refuse such a change. */
export const sparingInputs = (scope: BuiltInScope, tool: Tool): Tool => ({
  ...tool,
  async prepare(args) {
    const intent = changeIntentSchema.parse(await tool.prepare?.(args));
    const targets = [intent.path, ...(intent.links ?? [])].map((path) => resolve(scope.workspaceDir, path));
    const isTouched = (input: string): boolean => targets.some((it) => isWithin(it, input) || isWithin(input, it));
    const users = (await listApprovedRunning(scope)).filter(({ inputs }) => inputs?.some(isTouched));
    if (users.length > 0) throw new HoldfastError("invalid_arguments", explainInUse(intent.path, users));
    return intent;
  },
});

/** For a sandboxed command, which finds these files read-only. */
export async function explainReadOnlyInputs(scope: BuiltInScope, output: string): Promise<string[]> {
  const isRefused = /read-only file system|resource busy|operation not permitted/i.test(output);
  const users = isRefused ? await listApprovedRunning(scope) : [];
  return users.length > 0 ? [`[${explainInUse("The scripts and programs that are in use", users)}]`] : [];
}
