import { unlink } from "node:fs/promises";
import { z } from "zod";
import { commandsDirectory } from "../../config/home.js";
import { isShielded } from "../../config/shield.js";
import type { Effect } from "../../domain/effect.js";
import { findUrlPasswords } from "../../domain/environment.js";
import { HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { ignoreMissing } from "../../os/files.js";
import { findTrustedProgram, SYSTEM_PATH } from "../../os/programs.js";
import { isCoveredByPrefixes } from "../../policy/policy.js";
import { hasClaimsMark, markClaimsDirectory, type RunAddress, spoolPath } from "../../shell/claim.js";
import type { Launch } from "../../shell/protocol.js";
import { acceptConfiguration, refuseNewConfiguration } from "../../shell/sandbox/configuration-watch.js";
import type { Invocation, Sandbox } from "../../shell/sandbox/sandbox.js";
import type { CommandOutcome, FollowOptions } from "../../shell/shell.js";
import { hostTempDirectory, makeOwnDirectory } from "../../shell/temp-directory.js";
import {
  type BuiltInScope,
  type BuiltInTool,
  type ClearedCall,
  defineArguments,
  type RunContext,
  type RunOutcome,
  type ToolBehavior,
  type ToolScope,
} from "../tool.js";
import { checkRoomInBackground, startedInBackground } from "./background.js";
import { explainReadOnlyInputs } from "./inputs/in-use.js";
import { type CommandNetwork, createCommandNetwork } from "./network.js";
import { createSpoolStreamer, readCommandResult } from "./output.js";
import { checkBeforeCommand, explainAfterCommand } from "./protected-checkout.js";
import { confine, openWorkspaceSandbox } from "./sandbox.js";
import { noteWithheldSecrets } from "./withheld-secrets.js";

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

const common = {
  command,
  background: z.boolean().optional().describe("Return at once, and let the command run on."),
  timeout_seconds: z.number().positive().optional().describe("Stop the command after this long."),
};

type ExecuteArguments = { command: string; background?: boolean; timeout_seconds?: number; leave_sandbox?: boolean };

/** The arguments of `execute` with a sandbox, and so all that an edited call may hold. */
export const executeArguments = defineArguments<ExecuteArguments>(
  z.strictObject({ ...common, leave_sandbox: leaveSandbox }),
);

/** What a model is shown where there is no sandbox to leave. */
const noSandboxSchema = defineArguments(z.strictObject(common)).inputSchema;

/** Nobody is at a terminal. An editor that fails is better than one that accepts whatever it is given. */
const UNATTENDED = {
  TERM: "dumb",
  NO_COLOR: "1",
  PAGER: "cat",
  GIT_PAGER: "cat",
  EDITOR: "false",
  VISUAL: "false",
  GIT_EDITOR: "false",
  GIT_SEQUENCE_EDITOR: "false",
  GIT_MERGE_AUTOEDIT: "no",
  GIT_TERMINAL_PROMPT: "0",
  GCM_INTERACTIVE: "never",
  SSH_ASKPASS_REQUIRE: "never",
  DEBIAN_FRONTEND: "noninteractive",
};

type Call = ClearedCall<ExecuteArguments>;

const preparedSchema = z.object({ mark: z.string(), at: z.number().optional(), head: z.string().optional() });

const RECORDS_GONE: RunOutcome = {
  kind: "unknown",
  explanation: "The command's records are on another host, or were deleted.",
};

const INTERRUPTED = "[The user interrupted this command. Do not run it again unless you are asked to.]";

export const executeTool: BuiltInTool = {
  name: "execute",
  traits: { readOnly: false, changesFiles: "anywhere" },
  create: createExecute,
};

/** Throws `sandbox_unavailable` if the agent asks for a sandbox that this host lacks. */
async function createExecute(scope: BuiltInScope): Promise<ToolBehavior<ExecuteArguments>> {
  const { shell } = scope;
  shell.warm();
  const wanted = scope.agent.sandbox === true ? {} : scope.agent.sandbox || undefined;
  const network = wanted && createCommandNetwork(scope, wanted);
  const sandbox = wanted && (await openWorkspaceSandbox(scope, wanted));
  const commandsDir = commandsDirectory(scope.home, scope.sessionId);
  const longestSeconds = (background?: boolean): number =>
    scope.agent.limits?.command_timeout_seconds ??
    (background ? LIMITS.shell.backgroundTimeoutSeconds : LIMITS.shell.defaultTimeoutSeconds);
  const bash = findTrustedProgram("bash", `${scope.environment.PATH ?? ""}:${SYSTEM_PATH}`, [scope.workspaceDir]);
  const toRunAddress = ({ id, runNumber }: Call): RunAddress => ({ commandsDir, callId: id, runNumber });

  const refuseConfiguration = async (): Promise<string[]> =>
    sandbox ? (await refuseNewConfiguration(commandsDir)).map((remark) => `[${remark}]`) : [];

  async function enclose(plain: Invocation, call: Call, signal: AbortSignal): Promise<Invocation> {
    if (!sandbox || !network || call.args.leave_sandbox) return plain;
    const { invocation, connection } = await network.connect(sandbox, plain, signal);
    return confine(scope, sandbox, invocation, call, connection);
  }

  async function buildLaunch(call: Call, signal: AbortSignal): Promise<Launch> {
    const { command } = call.args;
    const plain = {
      argv: [bash ?? "/bin/bash", "--noprofile", "--norc", "-c", "--", command, "bash"],
      environment: await commandEnvironment(command, scope),
    };
    return {
      ...(await enclose(plain, call, signal)),
      executionId: scope.executionId,
      cwd: scope.workspaceDir,
      // Commands can read their supervisor's memory, so it gets no key that the worker keeps from them.
      masked: { ...findUrlPasswords(scope.environment), ...scope.secrets, ...(isShielded() ? {} : scope.masked) },
      timeoutMs: (call.args.timeout_seconds ?? longestSeconds(call.args.background)) * 1000,
    };
  }

  async function awaitOutcome(
    call: Call,
    context: RunContext,
    wait: (run: RunAddress, follower: FollowOptions) => Promise<CommandOutcome>,
    earlierRemarks: string[] = [],
  ): Promise<RunOutcome> {
    const { data: prepared } = preparedSchema.safeParse(call.prepared);
    if (prepared && !hasClaimsMark(commandsDir, prepared.mark)) return RECORDS_GONE;
    const run = toRunAddress(call);
    const onProgress = createSpoolStreamer(spoolPath(run), context);
    const outcome = await wait(run, { signal: context.signal, onProgress, isInterrupted: context.isInterrupted });
    if (outcome.kind === "not_started") return outcome;
    if (sandbox && call.args.leave_sandbox) await acceptConfiguration(commandsDir);
    const remarks = [...earlierRemarks, ...(await refuseConfiguration())];
    if (outcome.kind === "unknown") return { ...outcome, explanation: [outcome.explanation, ...remarks].join(" ") };
    const result = await readCommandResult(scope, call.id, spoolPath(run), outcome.exit);
    if (outcome.stoppedBy) remarks.unshift(INTERRUPTED);
    if (sandbox) remarks.push(...(await explainReadOnlyInputs(scope, result.text)));
    const aboutGit = prepared?.head ? await explainAfterCommand(scope, prepared.head, result.text) : [];
    remarks.push(...aboutGit.map((remark) => `[${remark}]`));
    const refusals = (!call.args.leave_sandbox && network?.explain(result, prepared?.at ?? 0)) || [];
    const text = [result.text, ...refusals.map((refusal) => `[${refusal}]`), ...remarks].join("\n");
    return noteWithheldSecrets({ ...result, text }, call.args.command, scope);
  }

  async function awaitStart(
    call: Call,
    start: (run: RunAddress) => Promise<boolean>,
    remarks: string[] = [],
  ): Promise<RunOutcome> {
    const { data: prepared } = preparedSchema.safeParse(call.prepared);
    if (prepared && !hasClaimsMark(commandsDir, prepared.mark)) return RECORDS_GONE;
    if (!(await start(toRunAddress(call)))) return { kind: "not_started" };
    return noteWithheldSecrets(await startedInBackground(scope, call, remarks), call.args.command, scope);
  }

  /** A longer time is refused and not cut, since the call must run as it was shown. */
  function checkTimeout({ timeout_seconds: seconds = 0, background }: ExecuteArguments): void {
    const longest = longestSeconds(background);
    if (seconds <= longest) return;
    const advice = longestSeconds(true) > longest ? ", or set background to true" : "";
    throw new HoldfastError("invalid_arguments", `timeout_seconds can be at most ${longest}; lower it${advice}.`);
  }

  return {
    description: [formatDescription(longestSeconds, sandbox, network), ...describeSecretGrants(scope)].join(" "),
    inputSchema: sandbox ? executeArguments.inputSchema : noSandboxSchema,
    parse: executeArguments.parse,
    validate: async (args) => checkTimeout(args),
    describe: (args) => describeCommand(args, sandbox !== undefined).message,
    effect: (args) => describeCommand(args, sandbox !== undefined).effect,
    async prepare({ command, leave_sandbox, background }) {
      if (background) await checkRoomInBackground(scope);
      const head = sandbox && !leave_sandbox ? await checkBeforeCommand(scope, command) : undefined;
      return { mark: markClaimsDirectory(commandsDir), at: Date.now(), ...(head && { head }) };
    },
    async run(call, context) {
      // What a background process has made since must not be loaded by this command.
      const remarks = await refuseConfiguration();
      const launch = await buildLaunch(call, context.signal);
      if (call.args.background)
        return awaitStart(call, (run) => shell.runInBackground(run, launch, context.signal), remarks);
      return awaitOutcome(call, context, (run, follower) => shell.run(run, launch, follower), remarks);
    },
    recover: (call, context) =>
      call.args.background ? awaitStart(call, shell.hasBegun) : awaitOutcome(call, context, shell.attach),
    async release(call) {
      if (!call.args.background) await unlink(spoolPath(toRunAddress(call))).catch(ignoreMissing);
    },
  };
}

/** What policy judges of a command, and what an approver reads. */
export function describeCommand(
  { command, leave_sandbox, background, timeout_seconds }: ExecuteArguments,
  hasSandbox: boolean,
): { effect: Effect; message: string } {
  const confinement = !hasSandbox ? "none" : leave_sandbox ? "leaves_sandbox" : "sandboxed";
  const manner = [
    background && " in the background",
    confinement === "leaves_sandbox" && " outside the sandbox",
    timeout_seconds && ` for at most ${timeout_seconds} s`,
  ];
  return {
    effect: { kind: "shell", command, confinement },
    message: `Execute command${manner.filter(Boolean).join("")}: ${command}`,
  };
}

/** A secret is added only when its grant covers every command in the text. */
async function commandEnvironment(command: string, scope: ToolScope): Promise<Record<string, string>> {
  const environment: Record<string, string> = { PATH: SYSTEM_PATH, ...UNATTENDED, ...scope.environment };
  const tempDir = hostTempDirectory(scope.home, scope.sessionId);
  if (!scope.agent.sandbox && makeOwnDirectory(tempDir)) environment.TMPDIR = tempDir;
  for (const [name, value] of Object.entries(scope.secrets)) {
    const prefixes = scope.agent.secrets?.[name]?.commands;
    if (prefixes?.length && (await isCoveredByPrefixes(command, prefixes))) environment[name] = value;
  }
  return environment;
}

function formatDescription(
  longestSeconds: (background?: boolean) => number,
  sandbox?: Sandbox,
  network?: CommandNetwork,
): string {
  const general =
    "Runs a bash command in the workspace and returns its output (stdout and stderr together) and exit code. " +
    "Each call starts a new shell, so `cd` and variables do not carry over. There is no terminal, stdin is empty " +
    `and editors fail, so pass flags that avoid prompts. A command is stopped after ${longestSeconds()} seconds. ` +
    "Run a server, or a long build or test, with background: true. The call then returns at once with an id for " +
    `read_output and stop_command, and you are told when the command ends. It may run ${longestSeconds(true)} seconds. ` +
    "Whatever still runs when you give your final answer is stopped, so first call wait for what has to finish.";
  if (!sandbox || !network) return general;
  return `${general} Commands run in a sandbox: they can write only in the workspace and ${sandbox.tempDirName}, and cannot read credentials. Files such as .env show a stand-in, unless the command names them and a person approves it. Changing git's settings or hooks, or an agent's such as .claude, takes leave_sandbox. ${network.describe(sandbox)}`;
}

/** A model that is not told adds `| tail` or `cd`, loses the secret, and cannot see why. */
function describeSecretGrants({ agent, secrets }: ToolScope): string[] {
  return Object.keys(secrets).flatMap((name) => {
    const prefixes = agent.secrets?.[name]?.commands?.map((prefix) => `\`${prefix}\``) ?? [];
    if (prefixes.length === 0) return [];
    return `The secret ${name} is in the environment only when the call is ${prefixes.join(" or ")} alone, with fixed arguments: no other command, variable or redirect to a file.`;
  });
}
