import { proxyLocalActivities, workflowInfo } from "@temporalio/workflow";

const { MarkScheduleDue } = proxyLocalActivities<{
  MarkScheduleDue(scheduleId: string, firedAt: string): Promise<void>;
}>({
  // It is one write, so only a store that is away takes longer. The retries wait for that.
  startToCloseTimeout: "30s",
  retry: { initialInterval: "1s", maximumInterval: "30s" },
});

/** What a Temporal Schedule starts. The store holds the task, and decides whether a run follows. */
export function scheduleFired(scheduleId: string): Promise<void> {
  return MarkScheduleDue(scheduleId, workflowInfo().startTime.toISOString());
}
