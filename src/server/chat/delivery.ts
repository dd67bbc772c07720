// The outbox holds only ids. Each card is made as it is sent, from the records as they are then.
import { toApproval, toExecutionSummary } from "../../api/views.js";
import { type Caller, hasRole } from "../../control/control.js";
import { loadPlan } from "../../control/plan-state.js";
import { eligibleApprovers } from "../../domain/approval.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import { LIMITS } from "../../domain/limits.js";
import type { Logger } from "../../domain/logger.js";
import type { ApprovalRecord } from "../../domain/records.js";
import { addMs } from "../../domain/time.js";
import { findApprovalRecord, listDecisions } from "../../store/approvals.js";
import { findChatMessage, queueChatMessage, recordShown } from "../../store/chat-messages.js";
import { findDefinition, findExecutionRecord, loadExecution } from "../../store/executions.js";
import { enqueue } from "../../store/outbox.js";
import type { OutboxRecord } from "../../store/records.js";
import { loadSession } from "../../store/sessions.js";
import type { Store } from "../../store/store.js";
import { formatApprovalUrl, formatSessionUrl } from "../background/notices.js";
import { backOff, type Receiver, RefusedError } from "../background/receivers.js";
import { findCaller, signButton } from "./buttons.js";
import { type ApprovalView, buildApprovalCard, buildEndedCard } from "./card.js";
import type { ChatService, Delivery } from "./service.js";

const TOO_MANY_REQUESTS = 429;
/** ntfy does not say how long to wait. By default it allows one more request after this long. */
const DEFAULT_PAUSE_MS = 5000;

type Attempt = Pick<Delivery, "mayExistSince" | "signal"> & { outboxId: string; reader: Caller | undefined };

export function createChatReceiver(store: Store, service: ChatService, pageUrl: string, log: Logger): Receiver {
  const { queue, room } = service;
  const retryMs = backOff(store, LIMITS.chat.longestRetryMs);
  const summarise = async (execution: ExecutionRecord) =>
    toExecutionSummary(execution, await loadSession(store, execution.sessionId));
  let pausedUntil = "";

  async function showApproval(offerId: string, { outboxId, reader, ...attempt }: Attempt): Promise<void> {
    const message = await findChatMessage(store, { queue, offerId });
    const approval = await findApprovalRecord(store, offerId);
    if (!message || !approval) return;
    const execution = await loadExecution(store, approval.executionId);
    const view: ApprovalView = {
      approval: toApproval(approval),
      execution: await summarise(execution),
      decisions: await listDecisions(store, offerId),
      url: formatApprovalUrl(pageUrl, offerId),
      may: reader ? findRights(reader, approval, execution) : { approve: true, decline: true },
    };
    const { state, approvers } = approval;
    const reference = await service.show(buildApprovalCard(view, room), {
      ...attempt,
      reference: message.reference,
      isNews: state === "open",
      toValue: (choice) => signButton(store, { service, approval, choice }),
    });
    await recordShown(store, outboxId, { queue, offerId, reference, state, approvers });
  }

  async function showEnding(executionId: string, { mayExistSince, signal }: Attempt): Promise<void> {
    const execution = await findExecutionRecord(store, executionId);
    if (!execution) return;
    const url = formatSessionUrl(pageUrl, execution.sessionId);
    const plan = await loadPlan(store, execution, (await findDefinition(store, executionId))?.mode);
    const view = { execution: await summarise(execution), result: execution.result, url };
    const card = buildEndedCard({ ...view, isOpenPlan: plan?.state === "open" }, room);
    await service.show(card, { reference: null, isNews: true, toValue: String, mayExistSince, signal });
  }

  async function send({ id, payload, attempts, createdAt }: OutboxRecord, signal: AbortSignal): Promise<void> {
    if ("note" in payload) return service.tell(payload.note, signal);
    const reader = service.reader ? await findCaller(store, service, service.reader) : undefined;
    // Someone who has lost their access hears nothing more.
    if (service.reader && !reader) return log.warn({ receiver: service.name }, "chat.person_unknown");
    const attempt = { outboxId: id, reader, signal, mayExistSince: attempts > 1 ? createdAt : undefined };
    if ("offerId" in payload) await showApproval(payload.offerId, attempt);
    else if ("executionId" in payload) await showEnding(payload.executionId, attempt);
  }

  return {
    definition: service.definition,
    name: service.name,
    async enqueue(tx, _notice, { event, executionId, offerIds }) {
      if (event === "ended") await enqueue(tx, { kind: queue, executionId });
      for (const offerId of offerIds) await queueChatMessage(tx, { queue, offerId });
    },
    sender: {
      kind: queue,
      // Both services limit the rate, and a run's calls should arrive in their order.
      maxInFlight: 1,
      timeoutMs: LIMITS.webhooks.attemptMs,
      isPaused: () => store.now() < pausedUntil,
      send,
      retryMs(record, error) {
        if (error instanceof RefusedError && error.status === TOO_MANY_REQUESTS)
          pausedUntil = addMs(store.now(), error.retryAfterMs || DEFAULT_PAUSE_MS);
        return retryMs(record, error);
      },
    },
  };
}

function findRights(reader: Caller, { shown, terms, approvers }: ApprovalRecord, { submitter }: ExecutionRecord) {
  const isOwnQuestion = shown.reason === "question" && reader.id === submitter.id;
  const decline = hasRole(reader, isOwnQuestion ? "submitter" : "approver");
  const hasVoted = approvers.some(({ id }) => id === reader.id);
  return { decline, approve: decline && !hasVoted && eligibleApprovers(terms, [reader], submitter).length > 0 };
}
