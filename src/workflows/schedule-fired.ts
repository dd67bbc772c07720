import { defineSearchAttributeKey } from "@temporalio/common";
import { proxyLocalActivities, workflowInfo } from "@temporalio/workflow";

const SCHEDULED_TIME = defineSearchAttributeKey("TemporalScheduledStartTime", "DATETIME");

const { MarkScheduleDue } = proxyLocalActivities<{
  MarkScheduleDue(scheduleId: string, firedAt: string): Promise<void>;
}>({
  // It is one write, so only a store that is away takes longer. The retries wait for that.
  startToCloseTimeout: "30s",
  retry: { initialInterval: "1s", maximumInterval: "30s" },
});

/** What a Temporal Schedule starts. The store holds the task, and decides whether a run follows. */
export function scheduleFired(scheduleId: string): Promise<void> {
  const { typedSearchAttributes, startTime } = workflowInfo();
  // The time that it stands for, since a Temporal server that was restored too fires past times again.
  return MarkScheduleDue(scheduleId, (typedSearchAttributes.get(SCHEDULED_TIME) ?? startTime).toISOString());
}
