import { admitCall, type CallMove, type CallRequest } from "../../domain/call.js";
import { pruneArguments } from "../../domain/call-arguments.js";
import type { ExecutionRecord } from "../../domain/execution.js";
import { computeDigest } from "../../domain/ids.js";
import type { Json } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import type { CallRecord } from "../../domain/records.js";
import { shorten } from "../../domain/text.js";
import {
  type CallChanges,
  findCall,
  insertCall,
  listOrderingCalls,
  recordMove,
  recordStreamedOffset,
} from "../../store/calls.js";
import type { DeferredWrite, FencedWrite, LockedExecution } from "../../store/locked-execution.js";
import type { Store } from "../../store/store.js";
import type { ClearedCall, Finished } from "../tool.js";
import { CallOrder } from "./order.js";
import type { Verdict } from "./verdict.js";

interface Admission {
  verdict: Verdict;
  message: string;
  inEngine: boolean;
}

/** The calls of one execution, as one turn writes them. */
export type Journal = Awaited<ReturnType<typeof openJournal>>;

/** The arguments are part of the id: a model that says something else in the same place has made a new call. */
export function computeCallId(sessionId: string, { key, tool, args }: CallRequest): string {
  return `call_${computeDigest([sessionId, key, tool, pruneArguments(args)]).slice(0, 24)}`;
}

/** The only source of a `ClearedCall`. The state machine lets a call reach `running` only once it is cleared. */
export function toClearedCall<Args>(call: CallRecord, args: Args): ClearedCall<Args> {
  if (call.state !== "running") throw new Error(`Call ${call.id} is ${call.state}, so it cannot be handed to a tool.`);
  const { id, runNumber, parentCallId, clearedBy, prepared } = call;
  return { id, runNumber, parentCallId, clearedBy: clearedBy ?? "policy", args, prepared } as ClearedCall<Args>;
}

interface JournalContext {
  store: Store;
  write: FencedWrite;
  defer: DeferredWrite;
  execution: ExecutionRecord;
  hostId: string;
}

/** A model can invent any name, and Postgres stores no NUL. */
const toStoredName = (tool: string): string => tool.replace(/[\0\p{Surrogate}]/gu, "\uFFFD");

const MADE_PROGRESS = { stalledTurns: 0, error: null };

export async function openJournal({ store, write, defer, execution, hostId }: JournalContext) {
  const { sessionId } = execution;
  let position = execution.lastCallPosition;
  const order = new CallOrder(await listOrderingCalls(store, execution.id));
  function track<Call extends CallRecord | undefined>(call: Call): Call {
    if (call) order.update(call);
    return call;
  }

  return {
    /** Kept up to date with every write below. */
    order,
    find: (request: CallRequest) => findCall(store, computeCallId(sessionId, request)),

    async admit(request: CallRequest, { verdict, message, inEngine }: Admission): Promise<CallRecord> {
      const now = store.now();
      const id = computeCallId(sessionId, request);
      const parentCallId = request.parentCallId ?? null;
      const call: CallRecord = {
        ...admitCall(verdict.kind),
        id,
        sessionId,
        executionId: execution.id,
        position: ++position,
        requestKey: request.key,
        parentCallId,
        // Whatever the engine says, the model cannot have read the result of a call that is still held.
        reply: order.heldReply(parentCallId) ?? request.reply ?? id,
        tool: toStoredName(request.tool),
        args: pruneArguments(request.args),
        editedArgs: null,
        message,
        rationale: request.rationale ? shorten(request.rationale, LIMITS.approvals.rationaleChars) : null,
        inEngine,
        hold: verdict.kind === "hold" ? verdict.hold : null,
        approvers: [],
        comment: null,
        hostId: null,
        prepared: null,
        streamedOffset: 0,
        outcome: "reason" in verdict ? { text: verdict.reason } : null,
        delivered: false,
        createdAt: now,
        updatedAt: now,
      };
      const insert = (locked: LockedExecution): Promise<void> => {
        locked.update(MADE_PROGRESS);
        return insertCall(locked, call);
      };
      // Not synced here: the start or the seal that follows is, and makes this row durable too.
      if (verdict.kind === "allow") defer(insert);
      else await write(insert, { synced: false });
      return track(call);
    },

    /** Records, durably, that the call is about to run on this host. Undefined if a pause or cancel came first. */
    start: (call: CallRecord, prepared: Json): Promise<CallRecord | undefined> =>
      write((locked) => {
        if (locked.execution.requested) return undefined;
        if (call.state === "approved") locked.update({ sealSpentBy: locked.execution.sealSpentBy ?? call.id });
        return recordMove(locked, call, "start", { hostId, prepared, message: call.message, streamedOffset: 0 });
      }).then(track),

    move: (
      call: CallRecord,
      move: Exclude<CallMove, "start">,
      changes?: CallChanges,
      also?: Finished["record"],
    ): Promise<CallRecord> =>
      write(async (locked) => {
        await also?.(locked);
        if (move !== "unstart") locked.update(MADE_PROGRESS);
        // The batch has not begun after all, so its seal is checked again.
        else if (locked.execution.sealSpentBy === call.id) locked.update({ sealSpentBy: null });
        return recordMove(locked, call, move, changes);
      }).then(track),

    /** Records live output together with how far it reaches, so that a later turn neither repeats nor skips any. */
    stream: (call: CallRecord, text: string, offset: number): void =>
      defer(
        async (locked) => {
          await recordStreamedOffset(locked, call.id, offset);
          if (!text) return;
          // A healthy command must outlive any number of workers.
          locked.update(MADE_PROGRESS);
          locked.emit({ type: "call.output", call_id: call.id, text });
        },
        { isWatched: true },
      ),
  };
}
