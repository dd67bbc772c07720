// Checks a request to run an agent and works out what it pins. Nothing is written here.

import type { ExecutionRequest, WorkspaceRequest } from "../api/executions.js";
import { loadOperatorFile } from "../config/operator-file.js";
import { type AgentDefinition, DEFAULT_HARNESS } from "../domain/agent-definition.js";
import { pickLaunchEnvironment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { canonicalJson } from "../domain/json.js";
import { createMask } from "../domain/mask.js";
import type { Actor, ExecutionInput, SessionChoices, SessionRecord, Workspace } from "../domain/records.js";
import { chooseHarness } from "../harness/catalog.js";
import { parseModel } from "../models/spec.js";
import { loadOperatorPolicy, operatorPolicyPath } from "../policy/operator-policy.js";
import { compilePolicy } from "../policy/policy.js";
import { resolveId } from "../store/lookup.js";
import { loadChoices, loadSession } from "../store/sessions.js";
import { encryptServerTokens } from "../store/vault.js";
import { checkUserDirectory } from "../workspace/prepare.js";
import { type AgentChoice, chooseAgent, chooseInstance } from "./agent-choice.js";
import type { Control } from "./control.js";

export interface Submission {
  session: SessionRecord | { harness: string; workspace: Workspace };
  choice: AgentChoice;
  input: Omit<ExecutionInput, "executionId" | "sealedEnvironment" | "pushCommand">;
  environment: Record<string, string>;
}

export async function checkSubmission(
  { store, home, harnesses }: Control,
  actor: Actor,
  request: ExecutionRequest,
): Promise<Submission> {
  const session =
    request.session_id === undefined
      ? undefined
      : await loadSession(store, await resolveId(store, "sessions", actor.orgId, request.session_id));
  const chosen = await (session && request.agent === undefined
    ? chooseInstance(store, session.instanceId)
    : chooseAgent(store, actor.orgId, request.agent));
  const choice = { ...chosen, definition: encryptServerTokens(chosen.definition, store.vault) };
  const choices = resolveChoices(request, choice.definition, session && (await loadChoices(store, session)));
  const definition = {
    ...choice.definition,
    model: choices.model ?? choice.definition.model,
    mode: choices.mode ?? choice.definition.mode,
  };
  const modelConfig = await loadOperatorFile(home);
  const environment = pickLaunchEnvironment(request.environment ?? {}, modelConfig);
  const harness = chooseHarness(harnesses, {
    ...definition,
    model: definition.model ?? environment.HOLDFAST_MODEL,
    sessionHarness: session?.harness,
  });
  const workspace = await workspaceOf(request.workspace, home);
  if (session) checkFitsSession(session, harness, request.workspace && workspace);

  if (harness === DEFAULT_HARNESS) {
    const subagentModels = Object.values(definition.subagents ?? {}).map((subagent) => subagent.model);
    for (const name of [definition.model ?? environment.HOLDFAST_MODEL, ...subagentModels])
      if (name) parseModel(name, modelConfig);
  }
  const operatorPolicy = await loadOperatorPolicy(operatorPolicyPath(home));
  await compilePolicy({ operator: operatorPolicy, agent: definition.policy });
  if (request.output_schema) (await import("../tools/output-schema.js")).checkOutputSchema(request.output_schema);
  checkAttachmentNames(request);
  const secrets = choice.instance ? store.vault.decrypt(choice.instance.sealedSecrets, choice.instance.id) : {};
  checkSecretsExist(Object.keys(definition.secrets ?? {}), secrets);

  const mask = createMask(secrets);
  return {
    session: session ?? { harness, workspace },
    choice,
    environment,
    input: {
      message: mask.text(request.message),
      definition,
      ...choices,
      operatorPolicy: operatorPolicy ?? null,
      attachments: request.attachments ?? [],
      outputSchema: request.output_schema ?? null,
    },
  };
}

/** A session keeps what it was last asked for, unless the request, or an agent that the request names, says otherwise. */
function resolveChoices(request: ExecutionRequest, agent: AgentDefinition, previous?: SessionChoices): SessionChoices {
  const named = request.agent === undefined ? undefined : agent;
  const mode = request.mode ?? (named?.mode ? null : previous?.mode) ?? null;
  return {
    model: request.model ?? (named?.model ? null : previous?.model) ?? null,
    // Leaving plan mode gives no exemption from one that the agent gets later.
    mode: mode === "work" && agent.mode !== "plan" ? null : mode,
    agentFile: request.agent_file ?? (named ? null : previous?.agentFile) ?? null,
  };
}

async function workspaceOf(request: WorkspaceRequest | undefined, home: string): Promise<Workspace> {
  if (request && "path" in request) return { kind: "directory", path: await checkUserDirectory(request.path, home) };
  return { kind: "managed", ...request };
}

function checkFitsSession(session: SessionRecord, harness: string, workspace: Workspace | undefined): void {
  if (harness !== session.harness) {
    const message = `Session ${session.id} runs on ${session.harness}, and its conversation cannot move to ${harness}; start a new session.`;
    throw new HoldfastError("conflict", message);
  }
  if (workspace && canonicalJson(workspace) !== canonicalJson(session.workspace)) {
    throw new HoldfastError(
      "conflict",
      `Session ${session.id} has a workspace of its own; leave the workspace out, or start a new session.`,
    );
  }
}

function checkAttachmentNames({ attachments = [] }: ExecutionRequest): void {
  const names = attachments.map(({ name }) => name.toLowerCase());
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated)
    throw new HoldfastError("invalid_request", `Two attachments are named ${JSON.stringify(repeated)}; rename one.`);
}

function checkSecretsExist(granted: string[], secrets: Record<string, string>): void {
  const missing = granted.filter((name) => !Object.hasOwn(secrets, name));
  if (missing.length === 0) return;
  const message = `The agent needs the secret ${missing.join(", ")}; set it on an instance (\`holdfast instances --help\`) and run that instance.`;
  throw new HoldfastError("missing_secret", message);
}
