import { z } from "zod";
import type { Effect } from "../../domain/effect.js";
import { LIMITS } from "../../domain/limits.js";
import { argumentsOf } from "../tool.js";

const command = z
  .string()
  .refine((text) => text.trim() !== "", "Give a command to run")
  .refine((text) => !text.includes("\0"), "A command cannot hold a NUL character; use an escape, as in printf '\\0'")
  .refine((text) => !/\p{Surrogate}/u.test(text), "A command cannot hold half of a surrogate pair")
  .refine(
    (text) => Buffer.byteLength(text) <= LIMITS.shell.commandBytes,
    `A command can be at most ${LIMITS.shell.commandBytes} bytes; write long content to a file first`,
  )
  .describe("The bash command to run.");

const leaveSandbox = z
  .boolean()
  .optional()
  .describe("Run outside the sandbox, which a person may have to approve. Only for what cannot work inside.");

export type ExecuteArguments = { command: string; leave_sandbox?: boolean };

/** The arguments of `execute` with a sandbox, and so all that an edited call may hold. */
export const executeArguments = argumentsOf<ExecuteArguments>(z.strictObject({ command, leave_sandbox: leaveSandbox }));

/** What a model is shown where there is no sandbox to leave. */
export const commandOnlySchema = argumentsOf(z.strictObject({ command })).inputSchema;

/** What policy judges of a command, and what an approver reads. */
export function gateOf(
  { command, leave_sandbox }: ExecuteArguments,
  hasSandbox: boolean,
): { effect: Effect; message: string } {
  const confinement = !hasSandbox ? "none" : leave_sandbox ? "leaves_sandbox" : "sandboxed";
  return {
    effect: { kind: "shell", command, confinement },
    message: `Execute command${confinement === "leaves_sandbox" ? " outside the sandbox" : ""}: ${command}`,
  };
}
