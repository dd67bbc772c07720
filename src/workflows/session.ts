// Running workflows replay this file. Change its commands only behind `patched`, or for a step that no history has.
import {
  ActivityCancellationType,
  ActivityFailure,
  type ActivityOptions,
  ApplicationFailure,
  CancellationScope,
  condition,
  continueAsNew,
  defineSignal,
  isCancellation,
  proxyActivities,
  proxyLocalActivities,
  scheduleActivity,
  setHandler,
  workflowInfo,
} from "@temporalio/workflow";
import {
  type ActivityStep,
  HANDED_OVER,
  type NextStep,
  type NextStepActivity,
  SIGNAL_NAMES,
  type SignalArguments,
  type TurnInput,
  type TurnStep,
  toSessionId,
} from "../domain/temporal-names.js";

/** Short histories replay quickly when a worker takes over. */
const MAX_HISTORY_EVENTS = 500;
const MAX_FAILURE_DELAY_MS = 30_000;

// Local, because a round trip through the server would show on every approval.
const { NextStep: askNextStep } = proxyLocalActivities<{ NextStep: NextStepActivity }>({
  startToCloseTimeout: "30s",
  retry: { initialInterval: "250ms", maximumInterval: "5s" },
});

const { EnsureThread } = proxyActivities<{ EnsureThread(sessionId: string, agentId: string): Promise<string> }>({
  // It does no I/O, so a longer silence means that its worker has died.
  startToCloseTimeout: "5s",
  retry: { initialInterval: "250ms", maximumInterval: "5s" },
});

/** With no worker up, work waits. The store, not Temporal, paces and caps retries. */
const turnOptions = ({ heartbeat_timeout_ms, route }: ActivityStep): ActivityOptions => ({
  ...(route && { taskQueue: route.task_queue, scheduleToStartTimeout: route.wait_ms }),
  startToCloseTimeout: "366 days",
  heartbeatTimeout: heartbeat_timeout_ms,
  retry: { maximumAttempts: 1 },
  cancellationType: ActivityCancellationType.ABANDON,
});

interface Thread {
  execution_id: string;
  thread_id: string;
}

/**
 * Takes the session's executions in order, and ends when none is open. `thread` comes from continue-as-new.
 * `lease` is the session's lease as last seen. It passes from run to run, and shows a store that has gone back in time.
 */
export async function sessionWorkflow(thread?: Thread, lease?: number): Promise<number | undefined> {
  const sessionId = toSessionId(workflowInfo().workflowId);
  let woken = false;
  let lastSignal: SignalArguments | undefined;
  let failures = 0;
  // Every signal means the same: the store may have changed.
  for (const name of SIGNAL_NAMES) {
    setHandler(defineSignal<SignalArguments>(name), (...signal) => {
      woken = true;
      lastSignal = signal;
    });
  }

  const nextStep = async (): Promise<NextStep> => {
    woken = false;
    lastSignal = undefined;
    const step = await askNextStep(sessionId, lease);
    lease = step.lease ?? lease;
    return step;
  };

  /** Asking the store would delay each approved command by a tenth. The turn checks the store itself. */
  async function waitForPerson(onceDecided: TurnStep | undefined): Promise<void> {
    await condition(() => woken);
    const [payload, dueTurnSeq] = lastSignal ?? [];
    if (!onceDecided || payload?.execution_id !== onceDecided.execution_id) return;
    if (dueTurnSeq !== onceDecided.turn_seq) return;
    woken = false;
    await scheduleTurn(onceDecided);
  }

  async function scheduleTurn(step: TurnStep): Promise<void> {
    if (thread?.execution_id !== step.execution_id) {
      thread = { execution_id: step.execution_id, thread_id: await EnsureThread(sessionId, step.agent_id) };
    }
    const input: TurnInput = {
      ...thread,
      thread_id: step.engine_thread_id ?? thread.thread_id,
      turn_seq: step.turn_seq,
    };
    const scope = new CancellationScope();
    let over = false;
    const turn = scope.run(() => perform(step.activity, input, step));
    const markOver = (): void => {
      over = true;
    };
    turn.then(markOver, markOver);

    for (await condition(() => over || woken); !over; await condition(() => over || woken)) {
      // A cancel cannot wait for a dead worker's heartbeat to time out. Ending takes a higher lease, which stops the turn.
      const latest = await nextStep();
      if (latest.kind === "end" && latest.forced) return scope.cancel();
    }
    await turn;
  }

  async function perform(activity: string, input: unknown, step: ActivityStep): Promise<void> {
    try {
      await scheduleActivity(activity, [input], turnOptions(step));
      failures = 0;
    } catch (error) {
      if (isCancellation(error) || !(error instanceof ActivityFailure)) throw error;
      // A worker that cannot write cannot count its failures in the store either.
      failures = error.cause instanceof ApplicationFailure && error.cause.type !== HANDED_OVER ? failures + 1 : 0;
    }
  }

  for (;;) {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    if (continueAsNewSuggested || historyLength > MAX_HISTORY_EVENTS)
      await continueAsNew<typeof sessionWorkflow>(thread, lease);

    const step = await nextStep();
    if (step.kind === "done" && !woken) return lease;
    if (step.kind === "wait") await waitForPerson(step.onceDecided);
    if (step.kind === "sleep") await condition(() => woken, step.sleep_ms);
    if (step.kind !== "turn" && step.kind !== "end") continue;

    const failureDelayMs = failures === 0 ? 0 : Math.min(250 * 2 ** failures, MAX_FAILURE_DELAY_MS);
    const delayMs = Math.max(failureDelayMs, step.kind === "turn" ? step.delay_ms : 0);
    if (delayMs > 0 && (await condition(() => woken, delayMs))) {
      // A cancel goes ahead at once. Any other wake-up only cuts the wait short.
      failures = 0;
      if (step.kind === "turn" && (await nextStep()).kind !== "turn") continue;
    }
    await (step.kind === "turn" ? scheduleTurn(step) : perform("EndExecution", step.execution_id, step));
  }
}
