import type { Execution, ExecutionRequest, WorkspaceRequest } from "../api/executions.js";
import { loadOperatorFile } from "../config/operator-file.js";
import { type AgentDefinition, DEFAULT_HARNESS } from "../domain/agent-definition.js";
import { pickLaunchEnvironment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { computeDigest } from "../domain/ids.js";
import { canonicalJson } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { createMask } from "../domain/mask.js";
import type { Actor, ExecutionInput, SessionChoices, SessionRecord, Workspace } from "../domain/records.js";
import { firstChars, shorten } from "../domain/text.js";
import { chooseHarness } from "../harness/catalog.js";
import { parseModel } from "../models/spec.js";
import { loadOperatorPolicy, operatorPolicyPath } from "../policy/operator-policy.js";
import { compilePolicy } from "../policy/policy.js";
import { findExecutionByKey, insertExecution, loadChoices, nextExecutionPosition } from "../store/executions.js";
import { lockExecution, lockSession, toExecutionRef } from "../store/locked-execution.js";
import { resolveId } from "../store/lookup.js";
import { enqueueSignal } from "../store/outbox.js";
import { insertSession, loadSession } from "../store/sessions.js";
import type { Reader, Store, Transaction } from "../store/store.js";
import { encryptServerTokens } from "../store/vault.js";
import { checkUserDirectory } from "../workspace/prepare.js";
import { type AgentChoice, chooseAgent, chooseInstance, recordChoice } from "./agents.js";
import type { Control } from "./control.js";
import { readExecution } from "./executions.js";

const MAX_TITLE_CHARS = 120;

interface SubmitOptions {
  idempotencyKey?: string;
  driver?: SessionRecord["driver"];
  pushCommand?: string;
  /** More to write in the execution's transaction. If it throws, nothing is submitted. */
  alongside?(tx: Transaction, executionId: string): Promise<void>;
}

export const toTitle = (message: string): string => firstChars(message.trim(), MAX_TITLE_CHARS).replace(/\s+/g, " ");

/** Stores an execution with all that it needs and the signal that starts it, in one transaction or not at all. */
export async function submit(
  control: Control,
  actor: Actor,
  request: ExecutionRequest,
  options: SubmitOptions = {},
): Promise<Execution> {
  const { store } = control;
  const { environment: _callersOwn, ...content } = request;
  const stamp = { idempotencyKey: options.idempotencyKey ?? null, requestDigest: computeDigest(content) };
  let id = await earlierSubmission(store, actor, stamp);
  if (!id) {
    const submission = await checkSubmission(control, actor, request);
    id = await store
      .write(async (tx) => {
        const { driver = "workflow", pushCommand = null } = options;
        const recorded = await record(tx, store, { actor, submission, stamp, driver, pushCommand });
        await options.alongside?.(tx, recorded);
        return recorded;
      })
      .catch(async (error: unknown) => {
        // A twin of this request may have taken the key meanwhile.
        const twin = await earlierSubmission(store, actor, stamp);
        if (!twin) throw error;
        return twin;
      });
  }
  return readExecution(control, actor, id);
}

type Stamp = Pick<ExecutionRecord, "idempotencyKey" | "requestDigest">;

async function earlierSubmission(
  reader: Reader,
  actor: Actor,
  { idempotencyKey, requestDigest }: Stamp,
): Promise<string | undefined> {
  if (idempotencyKey === null) return undefined;
  const earlier = await findExecutionByKey(reader, actor.orgId, idempotencyKey);
  if (earlier && earlier.requestDigest !== requestDigest) {
    throw new HoldfastError(
      "idempotency_conflict",
      "That Idempotency-Key was used for a different request; send a new key.",
    );
  }
  return earlier?.id;
}

interface Entry {
  actor: Actor;
  submission: Submission;
  stamp: Stamp;
  driver: SessionRecord["driver"];
  pushCommand: string | null;
}

async function record(tx: Transaction, store: Store, entry: Entry): Promise<string> {
  const { actor, submission, stamp, pushCommand } = entry;
  const { input, environment } = submission;
  const { agentId, instanceId } = await recordChoice(tx, actor.orgId, submission.choice);
  const sessionId = await openSession(tx, entry, instanceId);
  const position = await nextExecutionPosition(tx, sessionId);

  const execution: ExecutionRecord = {
    ...UNSTARTED,
    ...stamp,
    id: tx.newId("aex"),
    orgId: actor.orgId,
    sessionId,
    position,
    agentId,
    instanceId,
    title: toTitle(input.message),
    submitter: { id: actor.id, name: actor.name },
    createdAt: tx.now,
    movedAt: tx.now,
  };
  const sealedEnvironment = Object.keys(environment).length > 0 ? store.vault.encrypt(environment, execution.id) : null;
  await insertExecution(tx, execution, { ...input, sealedEnvironment, pushCommand });
  await lockExecution(tx, toExecutionRef(execution), async (locked) => {
    locked.updateSession({ instanceId });
    locked.emit({
      type: "user.message",
      text: shorten(input.message, LIMITS.executions.echoedMessageChars),
      by: actor.name,
    });
    await enqueueSignal(locked, "invoke");
  });
  return execution.id;
}

async function openSession(tx: Transaction, { actor, submission, driver }: Entry, instanceId: string): Promise<string> {
  if ("id" in submission.session) return (await lockSession(tx, submission.session.id)).id;
  const session: SessionRecord = {
    ...submission.session,
    id: tx.newId("ses"),
    orgId: actor.orgId,
    instanceId,
    opener: { id: actor.id, name: actor.name },
    driver,
    engineThreadId: "",
    engineState: null,
    workspaceDir: null,
    hostId: null,
    lease: 0,
    createdAt: tx.now,
  };
  await insertSession(tx, session);
  return session.id;
}

const UNSTARTED = {
  phase: "PENDING",
  turnSeq: 0,
  requested: null,
  turnOpen: false,
  stalledTurns: 0,
  seal: null,
  sealSpentBy: null,
  driftAcceptedBy: null,
  grantedTools: [],
  usage: {
    steps: 0,
    input_tokens: 0,
    output_tokens: 0,
    cache_read_tokens: 0,
    cache_write_tokens: 0,
    cost_usd: 0,
    unpriced_steps: 0,
  },
  lastEventId: 0,
  lastCallPosition: 0,
  result: null,
  output: null,
  error: null,
  engineState: null,
  startedAt: null,
  deadlineAt: null,
  sweptAt: null,
  endedAt: null,
} satisfies Partial<ExecutionRecord>;

// Checks a request to run an agent and works out what it pins. Nothing is written here.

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
