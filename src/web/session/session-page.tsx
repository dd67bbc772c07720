import { useState } from "preact/hooks";
import { formatWait, formatWorkspace } from "../../client/format.js";
import type { Approval, ExecutionSummary, Phase } from "../../client/index.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { mayActOn, useAccount } from "../account.js";
import { useMutation } from "../api-hooks.js";
import { ApprovalCard } from "../approvals/card.js";
import { useApprovalQueue, useQueueShortcuts } from "../approvals/use-queue.js";
import { ConfirmDialog } from "../components/confirm-dialog.js";
import { Button, Segments } from "../components/controls.js";
import { ErrorMessage, PhasePill } from "../components/status.js";
import { PanelSlot } from "../extensions/panel-slot.js";
import { AutoScroll } from "./auto-scroll.js";
import { Composer } from "./composer.js";
import { SessionDetails } from "./details.js";
import { EntryList, findFork, MayForkContext, NewFork } from "./entry-list.js";
import { useSession } from "./use-session.js";

const ACTIVITIES: Partial<Record<Phase, string>> = { PENDING: "Waiting for a worker", IN_PROGRESS: "Working" };
const PANES = { Transcript: "talk", "Details and changes": "details" };

export function SessionPage({ sessionId }: { sessionId: string }) {
  const { me } = useAccount();
  const { transcript, record, streamError } = useSession(sessionId);
  const [pane, setPane] = useState("talk");

  if (!record.value) {
    return (
      <main class="page">
        <h1 class="unseen">Session</h1>
        <ErrorMessage error={record.error} />
      </main>
    );
  }
  const { executions, active, waiting } = record.value;
  const [first] = executions;
  const current = active ?? executions.at(-1);
  const activity = active && (formatWait(active) ?? ACTIVITIES[active.phase]);
  const mayContinue = mayActOn(me, executions, "admin");
  const queued = executions.filter((execution) => execution.ended_at === null && execution !== active);

  return (
    <main class="session" data-pane={pane}>
      <div class="session-head">
        <div class="naming">
          <h1 class="clip">{first ? visibleLine(first.title) : "A new fork"}</h1>
          <p class="muted clip">
            {current && `${formatWorkspace(current)} · `}
            {shortId(sessionId)}
          </p>
        </div>
        <span role="status">{current && <PhasePill execution={current} />}</span>
        {active && mayActOn(me, [active], "approver") && (
          <RunControls key={active.id} execution={active} onSent={record.reload} />
        )}
      </div>
      <Segments look="panes" options={PANES} value={pane} onChange={setPane} />
      <div class="talk">
        <div class="stage">
          <AutoScroll>
            {(isFollowing) => (
              <MayForkContext.Provider value={mayContinue}>
                {!first && <NewFork fork={findFork(sessionId)} />}
                <EntryList entries={transcript.entries} isFollowing={isFollowing} />
                {activity && <p class="working muted">{activity}</p>}
                {queued.map(({ id, title }) => (
                  <p key={id} class="muted clip">
                    Queued: {visibleLine(title)}
                  </p>
                ))}
                <ErrorMessage error={streamError} />
              </MayForkContext.Provider>
            )}
          </AutoScroll>
          <PanelSlot name="overlay" execution={current} />
        </div>
        <ApprovalDock waiting={waiting} onSent={record.reload} />
        {mayContinue && (
          <Composer
            sessionId={sessionId}
            active={active}
            previousId={current?.id ?? findFork(sessionId)?.forked_from}
            onSent={record.reload}
          />
        )}
      </div>
      <SessionDetails executions={executions} current={current} transcript={transcript} />
      <PanelSlot name="footer" execution={current} />
    </main>
  );
}

/** The session's approvals stand outside the transcript, so that nothing which streams in can move them. */
function ApprovalDock({ waiting, onSent }: { waiting: Approval[]; onSent(): void }) {
  const queue = useApprovalQueue(waiting);
  useQueueShortcuts(queue, { everywhere: false });
  const [foldedId, setFoldedId] = useState<string>();
  const shown = queue.current;
  if (!shown) return null;
  const isFolded = foldedId === shown.id;
  const toggle = () => setFoldedId(isFolded ? undefined : shown.id);
  return (
    <div class="dock" key={shown.id}>
      <button type="button" class="fold" aria-expanded={!isFolded} onClick={toggle}>
        {isFolded ? "Show the approval" : "Hide"}
      </button>
      <div hidden={isFolded}>
        <ApprovalCard approval={shown} queue={queue} onSent={onSent} />
      </div>
    </div>
  );
}

/** Pause, resume and cancel. It must be keyed by the execution's id, so that a confirmation cannot reach the next. */
function RunControls({ execution, onSent }: { execution: ExecutionSummary; onSent(): void }) {
  const { client } = useAccount();
  const { mutate, isBusy, error } = useMutation();
  const [isConfirming, setConfirming] = useState(false);
  const send = (name: "pause" | "resume" | "cancel") =>
    mutate(() => client.executions[name](execution.id).finally(onSent));
  if (execution.requested === "cancel") return null;
  const isPaused = execution.requested === "pause" || execution.phase === "PAUSED";
  const wideOnly = (label: string) => <span class="wide-only">{label}</span>;
  return (
    <>
      <div class="buttons">
        <Button
          label={wideOnly(isPaused ? "Resume" : "Pause")}
          look="small"
          icon={isPaused ? "play" : "pause"}
          aria-disabled={isBusy}
          onClick={() => send(isPaused ? "resume" : "pause")}
        />
        <Button label={wideOnly("Cancel")} look="small reject" icon="stop" onClick={() => setConfirming(true)} />
      </div>
      <ErrorMessage error={error} />
      {isConfirming && (
        <ConfirmDialog
          title="Cancel this run?"
          confirm="Cancel the run"
          onClose={() => setConfirming(false)}
          onConfirm={() => send("cancel")}
        >
          Its commands are stopped and its approvals withdrawn. The files stay as they are, and the session can go on.
        </ConfirmDialog>
      )}
    </>
  );
}
