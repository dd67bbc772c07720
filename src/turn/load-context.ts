import { resolve } from "node:path";
import { commandsDirectory } from "../config/home.js";
import { loadOperatorFile, pickOperatorSecrets } from "../config/operator-file.js";
import {
  findUrlPasswords,
  pickCommandEnvironment,
  pickProviderEnvironment,
  providerSecrets,
} from "../domain/environment.js";
import { type Failure, HoldfastError } from "../domain/errors.js";
import { isSameRun } from "../domain/execution.js";
import { LIMITS } from "../domain/limits.js";
import { createMask } from "../domain/mask.js";
import { findWorktree } from "../domain/records.js";
import { compilePolicy } from "../policy/policy.js";
import { listProtectedPaths } from "../policy/protected-paths.js";
import { acceptConfiguration, refuseNewConfiguration } from "../shell/sandbox/configuration-watch.js";
import { loadInstance } from "../store/agents.js";
import { listRememberedRules } from "../store/approvals.js";
import { listDeclinedCalls } from "../store/calls.js";
import { loadInput } from "../store/executions.js";
import { findRestoreWarning } from "../store/restore.js";
import { decryptServerTokens } from "../store/vault.js";
import { createBuiltInTools } from "../tools/built-in.js";
import { loadSandboxLimits } from "../tools/files/locate.js";
import { connectMcpTools } from "../tools/mcp/connect.js";
import { openJournal } from "../tools/pipeline/journal.js";
import { createPipeline } from "../tools/pipeline/pipeline.js";
import { rejectedFingerprints } from "../tools/pipeline/verdict.js";
import { sparingInputs } from "../tools/shell/inputs/in-use.js";
import type { BuiltInScope, Tool } from "../tools/tool.js";
import { type LeasedTurn, MustEnd, type TurnContext } from "./context.js";
import { auditingConnections, loadGrantedHosts, releaseNetwork } from "./network.js";
import { openFileHistory, openTurnLedger } from "./workspace.js";
import { listProtectedInCheckout, moveInput } from "./worktree.js";

const LOOP_DETECTED: Failure = {
  code: "loop_detected",
  message: `The model made the same calls with the same results ${LIMITS.executions.repeatsBeforeStop} times despite a warning; continue the session with a hint.`,
};

/** What the execution was submitted with, decrypted. It comes before the workspace, whose clone needs `environment`. */
export async function loadSettings({ store, session, execution, environment: worker, config }: LeasedTurn) {
  const input = await loadInput(store, execution.id);
  const instance = await loadInstance(store, execution.instanceId);
  const launch = store.vault.decrypt(input.sealedEnvironment, execution.id);
  const { definition, tokens } = decryptServerTokens(input.definition, store.vault);
  const modelConfig = await loadOperatorFile(config.home);
  const { model, subagents = {} } = input.definition;
  const models = [model ?? config.primaryModel, ...Object.values(subagents).map((subagent) => subagent.model)];
  const providers = pickProviderEnvironment(launch, worker, { config: modelConfig, models });
  const secrets = store.vault.decrypt(instance.sealedSecrets, instance.id);
  const environment = { ...pickCommandEnvironment(launch, worker), ...instance.variables };
  const worktree = findWorktree(session.workspace);
  return {
    input: worktree ? moveInput({ ...input, definition }, worktree) : { ...input, definition },
    providers,
    environment,
    secrets,
    masked: {
      ...findUrlPasswords(environment),
      ...providerSecrets(providers, modelConfig),
      ...pickOperatorSecrets(worker, modelConfig),
      ...tokens,
      ...secrets,
    },
  };
}

/** Compiles the policy, opens the tools and builds the pipeline. The caller must call `closeTools`. */
export async function loadTurnContext(
  turn: LeasedTurn,
  { input, providers, environment, secrets, masked }: Awaited<ReturnType<typeof loadSettings>>,
  workspaceDir: string,
): Promise<TurnContext> {
  const { store, session, execution, hostId, signal, log } = turn;
  const { home } = turn.config;
  const agent = input.definition;
  const agentFile = input.agentFile ? resolve(workspaceDir, input.agentFile) : undefined;
  const worktree = findWorktree(session.workspace);
  const protectedPaths = listProtectedPaths({ workspaceDir, home, agentFile, agent });
  if (worktree) protectedPaths.push(...listProtectedInCheckout(worktree, home));
  const policy = await compilePolicy({
    operator: input.operatorPolicy ?? undefined,
    agent: agent.policy,
    remembered: await listRememberedRules(store, session),
    protectedPaths,
    workspaceDir,
    mode: agent.mode,
    environment,
    hidden: loadSandboxLimits({ agent, environment, workspaceDir }).hidden,
  });
  const consent = {
    grantedTools: execution.grantedTools,
    rejected: rejectedFingerprints(await listDeclinedCalls(store, execution.id)),
    submitter: execution.submitter,
    rewindWarning: await findRestoreWarning(store, execution.id),
  };
  const scope: BuiltInScope = {
    home,
    sessionId: session.id,
    executionId: execution.id,
    workspaceDir,
    sourceDir: worktree?.top,
    agent: { ...agent, sandbox: agent.sandbox || policy.wantsSandbox },
    environment,
    secrets,
    masked,
    protectedPaths,
    mayRead: (path, options) => policy.evaluate({ kind: "read", path, ...options }).kind === "allow",
    mayWrite: (path) => policy.evaluate({ kind: "write", path }).kind === "allow",
    history: openFileHistory(turn, workspaceDir),
    blobs: store.blobs,
    store,
    shell: turn.shell,
    outputSchema: input.outputSchema,
    background: { isUsed: execution.background.length > 0, justEnded: false },
    log,
  };
  const mask = createMask(masked);
  const loaded = { ...turn, input, providers, scope, policy, mask, ledger: openTurnLedger(turn, workspaceDir) };
  const journal = await openJournal(turn);
  const { tools, closeTools } = await openTools(loaded);
  const pipeline = createPipeline({
    ...{ journal, tools, policy, consent, mask, hostId, signal, blobs: store.blobs, sessionId: session.id },
    isInterrupted: (run) => turn.interrupted.runs.some(isSameRun(run)),
    onLoop: () => turn.stop(new MustEnd({ phase: "TERMINATED", error: LOOP_DETECTED })),
  });
  return { ...loaded, order: journal.order, pipeline, tools, closeTools };
}

/** The built-in tools, and those of the agent's MCP servers and extensions. */
async function openTools(turn: LeasedTurn & Pick<TurnContext, "scope" | "policy" | "mask">) {
  const { store, keptServers, signal, write, scope, policy } = turn;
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
  /** Protected configuration stays if a file tool writes it with a person's approval. */
  const acceptingApprovedWrites = (tool: Tool): Tool => ({
    ...tool,
    async run(call, context) {
      if (call.clearedBy !== "person") return tool.run(call, context);
      await checkConfiguration();
      return tool.run(call, context).finally(() => acceptConfiguration(commandsDir));
    },
  });
  const grantedHosts = scope.agent.sandbox ? await loadGrantedHosts(turn) : undefined;
  const builtIn = (await createBuiltInTools({ ...scope, grantedHosts }))
    .map((tool) => (tool.traits?.changesFiles === "named" ? acceptingApprovedWrites(sparingInputs(scope, tool)) : tool))
    .map((tool) => (scope.agent.sandbox && tool.name === "execute" ? auditingConnections(turn, tool) : tool));
  const extensions =
    scope.agent.extensions && scope.agent.mode !== "plan"
      ? await (await import("../extensions/tools.js")).openExtensionTools(scope, { store, write, policy })
      : undefined;
  const mcp = await connectMcpTools(scope, { store, policy, keptServers, signal });
  for (const warning of [...mcp.warnings, ...(extensions?.warnings ?? [])])
    turn.emit({ type: "notice", text: turn.mask.text(warning) });
  return {
    tools: (): Tool[] => [...builtIn, ...mcp.tools(), ...(extensions?.tools() ?? [])],
    closeTools: async () =>
      void (await Promise.all([
        mcp.close(),
        extensions?.close(),
        checkConfiguration(),
        scope.agent.sandbox && releaseNetwork(turn),
      ])),
  };
}
