import type { Fork } from "../../api/review.js";
import { counted } from "../../domain/text.js";
import { useAccount } from "../access/account.js";
import { Icon } from "../controls/icon.js";
import { Problem } from "../controls/problem.js";
import { go } from "../frame/route.js";
import { useAct } from "../load.js";
import { Name } from "../text/shown.js";

/** A fork has no execution until its first message, so what is known of it rides in the tab's history. */
export function forkOf(sessionId: string): Fork | undefined {
  const fork: Fork | undefined = history.state?.fork;
  return fork?.session_id === sessionId ? fork : undefined;
}

export function ForkButton({ executionId }: { executionId: string }) {
  const { client } = useAccount();
  const { act, isBusy, error } = useAct();
  async function fork(): Promise<void> {
    const made = await client.executions.fork(executionId);
    go({ page: "sessions", id: made.session_id });
    history.replaceState({ fork: made }, "");
  }
  return (
    <>
      <button type="button" class="button small quiet" aria-disabled={isBusy} onClick={() => act(fork)}>
        <Icon name="branch" />
        Fork from here
      </button>
      <Problem error={error} />
    </>
  );
}

export function NewFork({ fork }: { fork?: Fork }) {
  return (
    <div class="empty">
      <span class="emblem">
        <Icon name="branch" />
      </span>
      <h2>Ready for a first message</h2>
      <p class="muted">This session has the conversation and a copy of the files. The original is not changed.</p>
      {fork && <Name text={fork.workspace_dir} />}
      {fork && fork.left_out.length > 0 && (
        <p class="muted">
          {counted(fork.left_out.length, "file")} could not be copied:{" "}
          <Name text={fork.left_out.slice(0, 20).join(", ")} />
        </p>
      )}
    </div>
  );
}
