// The order in which an execution's calls take effect. Nothing here acts or writes.
import { type CallState, isSettled, NOT_RUN_STATES } from "../../domain/call.js";
import type { CallRecord } from "../../domain/records.js";
import { firstChars } from "../../domain/text.js";
import type { CallSummary } from "../../store/calls.js";

const notRun = (state: CallState): boolean => NOT_RUN_STATES.some((each) => each === state);

/** Stored calls are recognised by this start of their result, so it must not change. */
const STOPPED = "It was stopped because an earlier call was";

/** What the model is told of a call that is not run because of this one. */
export const describeStop = ({ state, message }: CallSummary): string =>
  `${STOPPED} ${state} (${firstChars(message, 200)}). Decide again, and repeat it if it is still right.`;

/** Knows the calls of an execution that are open, that did not run, or that delegate to a sub-agent. */
export class CallOrder {
  private readonly calls = new Map<string, CallSummary>();

  constructor(calls: readonly CallSummary[]) {
    for (const call of calls) this.update(call);
  }

  update(call: CallSummary): void {
    if (call.inEngine || !isSettled(call.state) || notRun(call.state)) this.calls.set(call.id, call);
    else this.calls.delete(call.id);
  }

  /** The reply of the agent that waits for a person, if one does. */
  heldReply(parentCallId: string | null): string | undefined {
    const held = [...this.calls.values()].find((call) => call.state === "held" && call.parentCallId === parentCallId);
    return held?.reply ?? undefined;
  }

  /** The open calls that were asked for before this one. */
  openBefore(call: CallSummary): CallSummary[] {
    return [...this.calls.values()].filter((other) => !isSettled(other.state) && this.precedes(other, call));
  }

  /** The calls that came before this one in its reply and did not run. The model did not know that when it asked. */
  notRunBefore(call: CallSummary): CallSummary[] {
    const missed = [...this.calls.values()].filter(({ state }) => notRun(state));
    // A sub-agent hears once of what was missed before its task. After that it has decided again.
    const hasHeard = missed.some(
      ({ parentCallId, reply, outcome }) =>
        parentCallId === call.parentCallId && reply !== call.reply && outcome?.text.startsWith(STOPPED),
    );
    const heard = ({ parentCallId }: CallSummary): boolean =>
      hasHeard && call.parentCallId !== null && parentCallId !== call.parentCallId;
    return missed.filter((other) => !heard(other) && this.precedes(other, call, "same reply"));
  }

  /** Takes open calls by position, and returns them as a turn performs them. Held calls stay in the order shown. */
  sort(calls: readonly CallRecord[]): CallRecord[] {
    const left = [...calls];
    const waits = (call: CallRecord): boolean =>
      left.some((other) => (other.position < call.position || call.state === "allowed") && this.precedes(other, call));
    const findNext = (): number => left.findIndex((call) => !waits(call));
    return calls.flatMap(() => left.splice(findNext(), 1));
  }

  /** A sub-agent's calls stand where its task was delegated. Two sub-agents work side by side, in no order. */
  private precedes(a: CallSummary, b: CallSummary, within?: "same reply"): boolean {
    const others = this.withDelegations(b);
    return this.withDelegations(a).some((x) =>
      others.some(
        (y) =>
          x.parentCallId === y.parentCallId &&
          x.position < y.position &&
          !(x.inEngine && y.inEngine) &&
          (!within || (x.reply !== null && x.reply === y.reply)),
      ),
    );
  }

  private withDelegations(call: CallSummary): CallSummary[] {
    const parent = call.parentCallId === null ? undefined : this.calls.get(call.parentCallId);
    return parent ? [call, ...this.withDelegations(parent)] : [call];
  }
}
