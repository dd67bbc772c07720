// Gathers what an execution was given into what its tools and engine work with.
import { loadOperatorFile } from "../config/operator-file.js";
import {
  type ProviderEnvironment,
  pickCommandEnvironment,
  pickProviderEnvironment,
  providerSecrets,
} from "../domain/environment.js";
import type { ExecutionInput } from "../domain/records.js";
import { compilePolicy, type Policy } from "../policy/policy.js";
import { listProtectedPaths } from "../policy/protected-paths.js";
import { loadInstance } from "../store/agents.js";
import { listRememberedRules } from "../store/approvals.js";
import { listDeclinedCalls } from "../store/calls.js";
import { loadInput } from "../store/executions.js";
import { findRestoreWarning } from "../store/restore.js";
import { decryptServerTokens } from "../store/vault.js";
import { loadSandboxLimits } from "../tools/files/locate.js";
import { type Consent, rejectedFingerprints } from "../tools/pipeline/verdict.js";
import type { ToolScope } from "../tools/tool.js";
import type { Attempt } from "./attempt.js";
import { openFileHistory } from "./file-history.js";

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

export async function loadGiven({ store, execution, environment: worker, config }: Attempt): Promise<Given> {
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

export async function loadSetting(attempt: Attempt, given: Given, workspaceDir: string): Promise<Setting> {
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
