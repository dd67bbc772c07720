import { useState } from "preact/hooks";
import type { ApplyOutcome, ApplyRequest } from "../../api/review.js";
import { formatCount } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useMutation } from "../api-hooks.js";
import { Button } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";

/** Brings a worktree's result into the checkout at `source`, or takes it out again. */
export function ApplyPanel({ executionId, source }: { executionId: string; source: string }) {
  const { client } = useAccount();
  const { mutate, isBusy, error } = useMutation();
  const [outcome, setOutcome] = useState<ApplyOutcome>();
  const button = (label: string, look: string, request: ApplyRequest) => (
    <Button
      label={label}
      look={look}
      aria-disabled={isBusy}
      onClick={() =>
        mutate(async () => {
          setOutcome(undefined);
          setOutcome(await client.executions.apply(executionId, request));
        })
      }
    />
  );
  return (
    <div class="changes">
      <div class="section-head">
        <h2>Worktree</h2>
        <span class="buttons">
          {button("Undo apply", "small", { undo: true })}
          {button("Apply", "small primary", {})}
        </span>
      </div>
      <p class="muted">Apply merges the changes into {visibleLine(source)}, and keeps your uncommitted work.</p>
      <div class="outcome">
        <ErrorMessage error={error} />
        {error?.message.includes("--markers") && (
          <span class="buttons">{button("Apply with conflict markers", "small", { markers: true })}</span>
        )}
        {outcome &&
          describeOutcome(outcome).map((line) => (
            <p key={line} class="callout" role="status">
              {visibleLine(line)}
            </p>
          ))}
      </div>
    </div>
  );
}

function describeOutcome({ action, files, notices }: ApplyOutcome): string[] {
  const verb = action === "undo" ? "Took the changes out of" : "Changed";
  return files.length > 0 ? [`${verb} ${formatCount(files.length, "file")}.`, ...notices] : notices;
}
