import type { Execution, ExecutionRequest } from "../api/executions.js";
import { HoldfastError } from "../domain/errors.js";
import type { ExecutionRecord } from "../domain/execution.js";
import { computeDigest } from "../domain/ids.js";
import { LIMITS } from "../domain/limits.js";
import type { Actor, SessionRecord } from "../domain/records.js";
import { firstChars, shorten } from "../domain/text.js";
import { findExecutionByKey, insertExecution, nextExecutionPosition } from "../store/executions.js";
import { lockExecution, lockSession, toExecutionRef } from "../store/locked-execution.js";
import { enqueueSignal } from "../store/outbox.js";
import { insertSession } from "../store/sessions.js";
import type { Reader, Store, Transaction } from "../store/store.js";
import { recordChoice } from "./agent-choice.js";
import type { Control } from "./control.js";
import { readExecution } from "./reads.js";
import { checkSubmission, type Submission } from "./submission.js";

const MAX_TITLE_CHARS = 120;

interface SubmitOptions {
  idempotencyKey?: string;
  driver?: SessionRecord["driver"];
  pushCommand?: string;
  /** More to write in the execution's transaction. If it throws, nothing is submitted. */
  alongside?(tx: Transaction, executionId: string): Promise<void>;
}

export const titleOf = (message: string): string => firstChars(message.trim(), MAX_TITLE_CHARS).replace(/\s+/g, " ");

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
    title: titleOf(input.message),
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
