// Gathers what an execution was given into what its tools and engine work with.

import { commandsDirectory } from "../config/home.js";
import { loadOperatorFile } from "../config/operator-file.js";
import {
  type ProviderEnvironment,
  pickCommandEnvironment,
  pickProviderEnvironment,
  providerSecrets,
} from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import type { JsonObject } from "../domain/json.js";
import { argsToRun, type CallRecord, type ExecutionInput } from "../domain/records.js";
import type { Exhibit } from "../domain/schemas.js";
import { compilePolicy, type Policy } from "../policy/policy.js";
import { listProtectedPaths } from "../policy/protected-paths.js";
import { acceptConfiguration, refuseNewConfiguration } from "../shell/sandbox/configuration-watch.js";
import type { Shell } from "../shell/shell.js";
import { loadInstance } from "../store/agents.js";
import { listRememberedRules } from "../store/approvals.js";
import { listDeclinedCalls } from "../store/calls.js";
import { loadInput } from "../store/executions.js";
import type { FencedWrite } from "../store/locked-execution.js";
import { findRestoreWarning } from "../store/restore.js";
import type { Store } from "../store/store.js";
import { decryptServerTokens } from "../store/vault.js";
import { createBuiltInTools } from "../tools/built-in.js";
import { loadSandboxLimits } from "../tools/files/locate.js";
import { connectMcpTools } from "../tools/mcp/connect.js";
import type { KeptServers } from "../tools/mcp/kept-servers.js";
import { type Consent, rejectedFingerprints } from "../tools/pipeline/verdict.js";
import type { Tool, ToolScope } from "../tools/tool.js";
import type { LeasedTurn } from "./context.js";
import { openFileHistory } from "./workspace.js";

interface Given {
  input: ExecutionInput;
  providers: ProviderEnvironment;
  providerSecrets: Record<string, string>;
  environment: Record<string, string>;
  secrets: Record<string, string>;
  /** What was typed into the definitions of MCP servers. */
  serverTokens: Record<string, string>;
}

export interface Setting extends Given {
  policy: Policy;
  consent: Consent;
  scope: ToolScope;
}

export async function loadGiven({ store, execution, environment: worker, config }: LeasedTurn): Promise<Given> {
  const input = await loadInput(store, execution.id);
  const instance = await loadInstance(store, execution.instanceId);
  const launch = store.vault.decrypt(input.sealedEnvironment, execution.id);
  const { definition, tokens } = decryptServerTokens(input.definition, store.vault);
  const modelConfig = await loadOperatorFile(config.home);
  const { model, subagents = {} } = input.definition;
  const models = [model ?? config.primaryModel, ...Object.values(subagents).map((subagent) => subagent.model)];
  const providers = pickProviderEnvironment(launch, worker, { config: modelConfig, models });
  return {
    input: { ...input, definition },
    serverTokens: tokens,
    providers,
    providerSecrets: providerSecrets(providers, modelConfig),
    environment: { ...pickCommandEnvironment(launch, worker), ...instance.variables },
    secrets: store.vault.decrypt(instance.sealedSecrets, instance.id),
  };
}

export async function loadSetting(attempt: LeasedTurn, given: Given, workspaceDir: string): Promise<Setting> {
  const { store, session, execution, log } = attempt;
  const { home } = attempt.config;
  const { definition, operatorPolicy, agentFile } = given.input;
  const protectedPaths = listProtectedPaths({
    workspaceDir,
    home,
    agentFile: agentFile ?? undefined,
    agent: definition,
  });
  const policy = await compilePolicy({
    operator: operatorPolicy ?? undefined,
    agent: definition.policy,
    remembered: await listRememberedRules(store, session),
    protectedPaths,
    workspaceDir,
    mode: definition.mode,
    environment: given.environment,
    hidden: loadSandboxLimits({ agent: definition, environment: given.environment, workspaceDir }).hidden,
  });
  const rejected = await listDeclinedCalls(store, execution.id);

  return {
    ...given,
    policy,
    consent: {
      grantedTools: execution.grantedTools,
      rejected: rejectedFingerprints(rejected),
      submitter: execution.submitter,
      rewindWarning: await findRestoreWarning(store, execution.id),
    },
    scope: {
      home,
      sessionId: session.id,
      executionId: execution.id,
      workspaceDir,
      agent: { ...definition, sandbox: definition.sandbox || policy.wantsSandbox },
      environment: given.environment,
      secrets: given.secrets,
      masked: { ...given.providerSecrets, ...given.serverTokens, ...given.secrets },
      protectedPaths,
      mayRead: (path, options) => policy.evaluate({ kind: "read", path, ...options }).kind === "allow",
      mayWrite: (path) => policy.evaluate({ kind: "write", path }).kind === "allow",
      history: openFileHistory(attempt, workspaceDir),
      blobs: store.blobs,
      log,
    },
  };
}

/** The tools of one turn. */
export interface Toolbox {
  tools(): readonly Tool[];
  /** What the approver of this call must read. It can still be asked after `close`. */
  findExhibits(call: CallRecord): Exhibit[] | undefined;
  /** What the person should know, such as a server that did not start. */
  warnings: string[];
  close(): Promise<void>;
}

interface ToolboxParts {
  shell: Shell;
  keptServers: KeptServers;
  policy: Policy;
  outputSchema: JsonObject | null;
  signal: AbortSignal;
  store: Store;
  write: FencedWrite;
}

export async function openToolbox(
  scope: ToolScope,
  { shell, keptServers, policy, outputSchema, signal, store, write }: ToolboxParts,
): Promise<Toolbox> {
  for (const [name, server] of Object.entries(scope.agent.mcp_servers ?? {})) {
    const refusal = policy.findServerRefusal(server);
    if (refusal) throw new HoldfastError("denied_by_policy", `The MCP server ${name} may not be started. ${refusal}`);
  }
  const commandsDir = commandsDirectory(scope.home, scope.sessionId);
  /** A sandboxed command's background process can make protected configuration at any time. */
  async function checkConfiguration(): Promise<void> {
    if (!scope.agent.sandbox || signal.aborted) return;
    const remarks = await refuseNewConfiguration(commandsDir);
    if (remarks.length > 0) await write((locked) => locked.emit({ type: "notice", text: remarks.join(" ") }));
  }
  const keepingApproved = (tool: Tool): Tool => ({
    ...tool,
    async run(call, context) {
      if (call.clearedBy !== "person") return tool.run(call, context);
      await checkConfiguration();
      return tool.run(call, context).finally(() => acceptConfiguration(commandsDir));
    },
  });
  const builtIn = (await createBuiltInTools({ ...scope, shell, outputSchema })).map((tool) =>
    tool.traits?.changesFiles === "named" ? keepingApproved(tool) : tool,
  );
  const extensions =
    scope.agent.extensions && scope.agent.mode !== "plan"
      ? await (await import("../extensions/tools.js")).openExtensionTools(scope, { store, write, policy })
      : undefined;
  const mcp = await connectMcpTools(scope, { store, policy, keptServers, signal });
  const tools = (): Tool[] => [...builtIn, ...mcp.tools(), ...(extensions?.tools() ?? [])];
  return {
    tools,
    findExhibits: (call) => findExhibits(tools(), call),
    warnings: [...mcp.warnings, ...(extensions?.warnings ?? [])],
    close: async () => void (await Promise.all([mcp.close(), extensions?.close(), checkConfiguration()])),
  };
}

function findExhibits(tools: readonly Tool[], call: CallRecord): Exhibit[] | undefined {
  const tool = tools.find(({ name }) => name === call.tool);
  try {
    return tool?.exhibits?.(tool.parse(argsToRun(call)));
  } catch (error) {
    // Arguments that are no longer valid are refused when the call is performed.
    if (error instanceof HoldfastError) return undefined;
    throw error;
  }
}
