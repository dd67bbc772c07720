import type { Execution, ExecutionRequest, WorkspaceRequest } from "../api/executions.js";
import { loadOperatorFile } from "../config/operator-file.js";
import { type AgentDefinition, DEFAULT_HARNESS } from "../domain/agent-definition.js";
import { pickLaunchEnvironment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { computeDigest } from "../domain/ids.js";
import { LIMITS } from "../domain/limits.js";
import { createMask } from "../domain/mask.js";
import type { Actor, SessionChoices, SessionRecord } from "../domain/records.js";
import { firstChars, shorten } from "../domain/text.js";
import { chooseHarness } from "../harness/catalog.js";
import { loadOperatorPolicy, operatorPolicyPath } from "../policy/operator-policy.js";
import { compilePolicy } from "../policy/policy.js";
import { findStoredAgent } from "../store/agents.js";
import {
  findExecutionByKey,
  findLastExecution,
  insertExecution,
  loadChoices,
  loadExecution,
  nextExecutionPosition,
} from "../store/executions.js";
import { lockExecution, lockSession, toExecutionRef } from "../store/locked-execution.js";
import { resolveId } from "../store/lookup.js";
import { enqueueSignal } from "../store/outbox.js";
import { releaseEnvironment } from "../store/plans.js";
import { indexExecution } from "../store/search.js";
import { insertSession, loadSession } from "../store/sessions.js";
import type { Store, Transaction } from "../store/store.js";
import { encryptServerTokens } from "../store/vault.js";
import { reservePlace } from "../store/workspace-queue.js";
import { describeCheckout } from "../workspace/checkout.js";
import { checkOwnSession, checkRequest } from "./access.js";
import { parseAgentDefinition } from "./agent-file.js";
import { checkModels, chooseAgent, chooseInstance, choosePreset, recordChoice } from "./agents.js";
import { type Caller, type Control, operation } from "./control.js";
import { loadExecutionView } from "./executions.js";
import { encryptValues } from "./instances.js";
import { namesWorkspace, planWorkspace } from "./workspace-request.js";

const MAX_TITLE_CHARS = 120;

interface SubmitOptions {
  idempotencyKey?: string;
  driver?: SessionRecord["driver"];
  pushCommand?: string;
  /** Default: the start of the message. */
  title?: string;
  /** More to write in the execution's transaction. If it throws, nothing is submitted. */
  alongside?(tx: Transaction, executionId: string): Promise<void>;
}

type Submission = Awaited<ReturnType<typeof checkSubmission>>;

export const createExecution = operation(
  "submitter",
  async (control, caller, request: ExecutionRequest, idempotencyKey?: string) => {
    await checkMaySubmit(control, caller, request);
    return submit(control, caller, request, { idempotencyKey });
  },
);

export async function checkMaySubmit(control: Control, caller: Caller, request: ExecutionRequest): Promise<void> {
  checkRequest(caller, request);
  if (typeof request.agent === "object") await parseAgentDefinition(request.agent);
  if (request.session_id !== undefined) await checkOwnSession(control, caller, request.session_id);
  await checkMayLeavePlanMode(control.store, caller, request);
}

/** A submitter may leave a plan mode that they asked for, but not one that an admin stored with the agent. */
async function checkMayLeavePlanMode(store: Store, caller: Caller, request: ExecutionRequest): Promise<void> {
  if (caller.role === "admin" || request.mode !== "work" || request.session_id === undefined) return;
  const { agentId, definition } = (await findSessionAndAgent(store, caller, request)).chosen;
  if (!agentId || definition.mode !== "plan") return;
  if (!(await findStoredAgent(store, caller.orgId, { id: agentId }))) return;
  throw new HoldfastError("forbidden", "This stored agent only plans, and only an admin may lift that; name another.");
}

/**
 * Stores an execution with all that it needs and the signal that starts it, in one transaction or not at all.
 * Whoever calls this has settled that the actor may.
 */
export async function submit(
  control: Control,
  actor: Actor,
  request: ExecutionRequest,
  options: SubmitOptions = {},
): Promise<Execution> {
  const { store } = control;
  const { idempotencyKey } = options;
  const { environment: _callersOwn, ...content } = request;
  const requestDigest = computeDigest(content);

  async function findEarlier(): Promise<string | undefined> {
    const earlier = idempotencyKey ? await findExecutionByKey(store, actor.orgId, idempotencyKey) : undefined;
    if (!earlier || earlier.requestDigest === requestDigest) return earlier?.id;
    const message = "That Idempotency-Key was used for a different request; send a new key.";
    throw new HoldfastError("idempotency_conflict", message);
  }

  async function submitNew(): Promise<string> {
    const submission = await checkSubmission(control, actor, request);
    try {
      return await recordSubmission(store, actor, submission, { ...options, requestDigest });
    } catch (error) {
      // A twin of this request may have taken the key meanwhile.
      const twin = await findEarlier();
      if (!twin) throw error;
      return twin;
    }
  }

  const id = (await findEarlier()) ?? (await submitNew());
  return loadExecutionView(control, await loadExecution(store, id));
}

/** Checks a request and works out what its execution pins. Nothing is written. */
export async function checkSubmission({ store, home, harnesses }: Control, actor: Actor, request: ExecutionRequest) {
  const { session, chosen: named } = await findSessionAndAgent(store, actor, request);
  const chosen = request.preset ? await choosePreset(store, actor.orgId, named, request.preset) : named;
  const choice = { ...chosen, definition: encryptServerTokens(chosen.definition, store.vault) };
  const choices = resolveChoices(request, choice.definition, session && (await loadChoices(store, session)));
  const definition = {
    ...choice.definition,
    model: choices.model ?? choice.definition.model,
    mode: choices.mode ?? choice.definition.mode,
    // Whether a person is there is said anew with each request. Either side can say no.
    questions: choice.definition.questions === false ? false : (request.questions ?? choice.definition.questions),
  };
  const operatorFile = await loadOperatorFile(home);
  const environment = pickLaunchEnvironment(request.environment ?? {}, operatorFile);
  const launched = { ...definition, model: definition.model ?? environment.HOLDFAST_MODEL };
  const harness = chooseHarness(harnesses, { ...launched, sessionHarness: session?.harness });
  if (session) await checkFitsSession(session, harness, request.workspace, home);

  if (harness === DEFAULT_HARNESS) checkModels(launched, operatorFile);
  const operatorPolicy = await loadOperatorPolicy(operatorPolicyPath(home));
  await compilePolicy({ operator: operatorPolicy, agent: definition.policy });
  if (request.output_schema) await (await import("../tools/output-schema.js")).checkOutputSchema(request.output_schema);
  checkAttachmentNames(request);
  const secrets = choice.instance ? store.vault.decrypt(choice.instance.sealedSecrets, choice.instance.id) : {};
  checkSecretsExist(Object.keys(definition.secrets ?? {}), secrets);
  const message = createMask(secrets).text(request.message);
  const workspace = session?.workspace ?? (await planWorkspace({ ...request, message }, definition, home));
  const { repository, branch } = await describeCheckout(workspace, session?.workspaceDir);

  return {
    session: session ?? { harness, workspace, repository },
    branch,
    choice,
    environment,
    input: {
      message,
      definition,
      ...choices,
      operatorPolicy: operatorPolicy ?? null,
      attachments: request.attachments ?? [],
      outputSchema: request.output_schema ?? null,
    },
  };
}

async function findSessionAndAgent(store: Store, { orgId }: Actor, { session_id, agent }: ExecutionRequest) {
  const session =
    session_id === undefined
      ? undefined
      : await loadSession(store, await resolveId(store, "sessions", orgId, session_id));
  const keepsAgent = session && agent === undefined;
  return {
    session,
    chosen: await (keepsAgent ? chooseInstance(store, session.instanceId) : chooseAgent(store, orgId, agent)),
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

async function checkFitsSession(
  session: SessionRecord,
  harness: string,
  workspace: WorkspaceRequest | undefined,
  home: string,
): Promise<void> {
  if (harness !== session.harness) {
    const message = `Session ${session.id} runs on ${session.harness}, and its conversation cannot move to ${harness}; start a new session.`;
    throw new HoldfastError("conflict", message);
  }
  if (workspace && !(await namesWorkspace(workspace, session.workspace, home))) {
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

function recordSubmission(
  store: Store,
  { orgId, id, name }: Actor,
  { session, branch, choice, input, environment }: Submission,
  options: SubmitOptions & { requestDigest: string },
): Promise<string> {
  const { driver = "workflow", idempotencyKey = null, pushCommand = null, title, requestDigest } = options;
  const submitter = { id, name };
  return store.write(async (tx) => {
    const { agentId, instanceId } = await recordChoice(tx, orgId, choice);
    const common = { orgId, instanceId, createdAt: tx.now };
    const sessionId = "id" in session ? session.id : tx.newId("ses");
    if ("id" in session) await lockSession(tx, sessionId);
    else await insertSession(tx, { ...NEW_SESSION, ...session, ...common, id: sessionId, opener: submitter, driver });

    const previous = "id" in session ? await findLastExecution(tx, sessionId) : undefined;
    const execution: ExecutionRecord = {
      ...NEW_EXECUTION,
      ...common,
      position: await nextExecutionPosition(tx, sessionId),
      id: tx.newId("aex"),
      sessionId,
      agentId,
      title: toTitle(title ?? input.message),
      submitter,
      branch,
      idempotencyKey,
      requestDigest,
      movedAt: tx.now,
    };
    const sealedEnvironment = encryptValues(store.vault, environment, execution.id);
    await insertExecution(tx, execution, { ...input, sealedEnvironment, pushCommand });
    if (previous?.endedAt) await releaseEnvironment(tx, previous);
    await lockExecution(tx, toExecutionRef(execution), async (locked) => {
      locked.updateSession({ instanceId });
      locked.emit({
        type: "user.message",
        text: shorten(input.message, LIMITS.executions.echoedMessageChars),
        by: name,
      });
      await indexExecution(locked, title ? `${title} ${input.message}` : input.message);
      reservePlace(locked);
      await enqueueSignal(locked, "invoke");
    });
    await options.alongside?.(tx, execution.id);
    return execution.id;
  });
}

export const toTitle = (message: string): string => firstChars(message.trim(), MAX_TITLE_CHARS).replace(/\s+/g, " ");

const NEW_SESSION = { engineThreadId: "", engineState: null, workspaceDir: null, hostId: null, lease: 0 };

const NEW_EXECUTION = {
  phase: "PENDING",
  turnSeq: 0,
  requested: null,
  turnOpen: false,
  stalledTurns: 0,
  wait: null,
  background: [],
  interrupted: [],
  seenNote: 0,
  queuedDir: null,
  queuedAt: null,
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
