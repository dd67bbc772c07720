import { useState } from "preact/hooks";
import type { ExecutionSummary } from "../../client/index.js";
import { useAccount } from "../access/account.js";
import { Confirm } from "../controls/confirm.js";
import { Icon } from "../controls/icon.js";
import { Problem } from "../controls/problem.js";
import { useAct } from "../load.js";

/** Pause, resume and cancel. It must be keyed by the execution's id, so that a confirmation cannot reach the next. */
export function Commands({ execution, onSent }: { execution: ExecutionSummary; onSent(): void }) {
  const { client } = useAccount();
  const { act, isBusy, error } = useAct();
  const [isAsking, setAsking] = useState(false);
  const send = (name: "pause" | "resume" | "cancel") =>
    act(() => client.executions[name](execution.id).finally(onSent));
  if (execution.requested === "cancel") return null;
  const isPaused = execution.requested === "pause" || execution.phase === "PAUSED";
  return (
    <>
      <div class="buttons">
        <button
          type="button"
          class="button small"
          aria-disabled={isBusy}
          onClick={() => send(isPaused ? "resume" : "pause")}
        >
          <Icon name={isPaused ? "play" : "pause"} />
          <span class="wide-only">{isPaused ? "Resume" : "Pause"}</span>
        </button>
        <button type="button" class="button small reject" onClick={() => setAsking(true)}>
          <Icon name="stop" />
          <span class="wide-only">Cancel</span>
        </button>
      </div>
      <Problem error={error} />
      {isAsking && (
        <Confirm
          title="Cancel this run?"
          confirm="Cancel the run"
          onAnswer={(isConfirmed) => {
            setAsking(false);
            if (isConfirmed) void send("cancel");
          }}
        >
          Its commands are stopped and its approvals withdrawn. The files stay as they are, and the session can go on.
        </Confirm>
      )}
    </>
  );
}
