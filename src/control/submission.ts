// Checks a request to run an agent and works out what it pins. Nothing is written here.

import { loadOperatorPolicy, operatorPolicyPathOf } from "../config/policy-file.js";
import { DEFAULT_HARNESS } from "../domain/agent-definition.js";
import { launchEnvironmentOf } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { canonicalJson } from "../domain/json.js";
import { createMask } from "../domain/mask.js";
import type { Actor, ExecutionInput, SessionRecord, Workspace } from "../domain/records.js";
import type { ExecutionRequest, WorkspaceRequest } from "../domain/wire.js";
import { chooseHarness } from "../harness/plugins/catalog.js";
import { checkModelName } from "../models/spec.js";
import { compilePolicy } from "../policy/index.js";
import type { Queries } from "../store/database.js";
import { loadSession } from "../store/executions.js";
import { resolveId } from "../store/lookup.js";
import { checkUserDirectory } from "../workspace/prepare.js";
import { type AgentChoice, chooseAgent, chooseInstance } from "./agent-choice.js";
import type { Control } from "./control.js";

export interface Submission {
  session: SessionRecord | { harness: string; workspace: Workspace };
  choice: AgentChoice;
  input: Omit<ExecutionInput, "executionId" | "sealedEnvironment">;
  environment: Record<string, string>;
}

export async function checkSubmission(
  { store, home, harnesses }: Control,
  actor: Actor,
  request: ExecutionRequest,
): Promise<Submission> {
  const { db } = store;
  const session =
    request.session_id === undefined
      ? undefined
      : await loadSession(db, await resolveId(db, "sessions", actor.orgId, request.session_id));
  // A session goes on with the agent and model that it last had, unless the request names others.
  const continued = session && request.agent === undefined ? session : undefined;
  const previous = continued && (await latestInput(db, continued.id));
  const choice = await (continued
    ? chooseInstance(db, continued.instanceId)
    : chooseAgent(db, actor.orgId, request.agent));
  const model = request.model ?? previous?.model ?? null;
  const definition = {
    ...choice.definition,
    model: model ?? choice.definition.model,
    mode: request.mode ?? choice.definition.mode,
  };
  const environment = launchEnvironmentOf(request.environment ?? {});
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
      if (name) checkModelName(name);
  }
  const operatorPolicy = await loadOperatorPolicy(operatorPolicyPathOf(home));
  await compilePolicy({ operator: operatorPolicy, agent: definition.policy });
  if (request.output_schema) (await import("../tools/submit-result.js")).checkOutputSchema(request.output_schema);
  checkAttachmentNames(request);
  const secrets = choice.instance ? store.vault.open(choice.instance.sealedSecrets, choice.instance.id) : {};
  checkSecretsExist(Object.keys(definition.secrets ?? {}), secrets);

  const mask = createMask(secrets);
  return {
    session: session ?? { harness, workspace },
    choice,
    environment,
    input: {
      message: mask.text(request.message),
      definition,
      model,
      operatorPolicy: operatorPolicy ?? null,
      agentFile: request.agent_file ?? previous?.agentFile ?? null,
      attachments: request.attachments ?? [],
      outputSchema: request.output_schema ?? null,
    },
  };
}

function latestInput(db: Queries, sessionId: string): Promise<Pick<ExecutionInput, "model" | "agentFile"> | undefined> {
  return db
    .selectFrom("executions")
    .innerJoin("executionInputs", "executionInputs.executionId", "executions.id")
    .select(["model", "agentFile"])
    .where("sessionId", "=", sessionId)
    .orderBy("position", "desc")
    .limit(1)
    .executeTakeFirst();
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
