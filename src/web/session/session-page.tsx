import { useState } from "preact/hooks";
import { formatCheckout, formatWait, formatWorkspace } from "../../client/format.js";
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
import { Sentence } from "../components/text.js";
import { useSwitch } from "../components/use-switch.js";
import { PanelSlot } from "../extensions/panel-slot.js";
import { navigate, type RouteQuery, sessionHref, useRoute } from "../router.js";
import { AutoScroll } from "./auto-scroll.js";
import { Composer } from "./composer.js";
import { SessionDetails } from "./details.js";
import { EntryList } from "./entry-list.js";
import { ForkNote } from "./fork-note.js";
import { PlanPanel } from "./plan-panel.js";
import { RightsContext } from "./rights.js";
import { useSession } from "./use-session.js";

const ACTIVITIES: Partial<Record<Phase, string>> = { PENDING: "Waiting for a worker", IN_PROGRESS: "Working" };
const PANES = { Transcript: "talk", "Details and changes": "details" };

/** Its address may name one `execution`, the `view` of its changes, and one `file` among them. */
export function SessionPage({ sessionId }: { sessionId: string }) {
  const { me } = useAccount();
  const { transcript, record, streamError } = useSession(sessionId);
  const { query = {} } = useRoute();
  const show = (query: RouteQuery) => navigate({ page: "sessions", id: sessionId, query });
  const pane = query.view === "changes" || query.file ? "details" : "talk";

  if (!record.value || record.error?.code === "not_found") {
    return (
      <main class="page">
        <h1 class="unseen">Session</h1>
        <ErrorMessage error={record.error} />
      </main>
    );
  }
  const { session, executions, waiting } = record.value;
  const chosen = executions.find(({ id }) => id === query.execution);
  const shown = chosen ? [chosen] : executions;
  const active = shown.find((execution) => execution === record.value?.active);
  const fork = chosen ? null : session.fork;
  const [first] = shown;
  const current = active ?? shown.at(-1);
  const activity = active && (formatWait(active) ?? ACTIVITIES[active.phase]);
  const mayContinue = mayActOn(me, executions, "admin");
  const open = shown.find(({ ended_at }) => ended_at === null);
  const mayControl = open && mayActOn(me, [open], "approver");
  const isLatest = !chosen || chosen === (record.value.active ?? executions.at(-1));
  const queued = shown.filter((execution) => execution.ended_at === null && execution !== active);
  function onSent(id: string): void {
    record.reload();
    if (chosen || id !== session.id) navigate({ page: "sessions", id });
  }

  return (
    <main class="session" data-pane={pane}>
      <div class="session-head">
        <div class="naming">
          <h1 class="clip">{first ? visibleLine(first.title) : "A new fork"}</h1>
          <p class="muted clip">
            {current?.repository && `${formatCheckout(current)} · `}
            {current && `${formatWorkspace(current)} · `}
            {shortId(sessionId)}
          </p>
        </div>
        {executions.length > 1 && (
          <ExecutionPicker
            executions={executions}
            chosen={chosen}
            onChoose={(execution) => show({ execution, view: query.view })}
          />
        )}
        <span role="status">{current && <PhasePill execution={current} />}</span>
        {mayControl && <RunControls key={open.id} execution={open} onSent={record.reload} />}
        {query.execution && !chosen && (
          <ErrorMessage error={{ message: "The link names a run that is not in this session." }} />
        )}
      </div>
      <Segments
        look="panes"
        options={PANES}
        value={pane}
        onChange={(pane) => show({ execution: chosen?.id, view: pane === "details" ? "changes" : undefined })}
      />
      <div class="talk">
        <div class="stage">
          <AutoScroll key={chosen?.id}>
            {(isFollowing) => (
              <RightsContext.Provider
                value={{ mayFork: mayContinue, interruptibleId: mayControl ? open.id : undefined }}
              >
                {fork && <EntryList entries={transcript.listEntries(fork.history)} isFollowing={isFollowing} />}
                {fork && <ForkNote fork={fork} />}
                <EntryList entries={transcript.listEntries(shown)} isFollowing={isFollowing} />
                {activity && (
                  <p class="working muted">
                    <span>
                      <Sentence text={activity} />
                    </span>
                  </p>
                )}
                {queued.map(({ id, title }) => (
                  <p key={id} class="muted clip">
                    Queued: <a href={sessionHref(sessionId, { execution: id })}>{visibleLine(title)}</a>
                  </p>
                ))}
                <ErrorMessage error={streamError} />
              </RightsContext.Provider>
            )}
          </AutoScroll>
          <PanelSlot name="overlay" execution={current} />
        </div>
        {isLatest && <ApprovalDock waiting={waiting} onSent={record.reload} />}
        {current?.phase === "COMPLETED" && (
          <PlanPanel
            key={current.id}
            completed={current}
            isLatest={current === executions.at(-1)}
            mayDecide={mayContinue}
            transcript={transcript}
            onDecided={() => onSent(session.id)}
          />
        )}
        {mayContinue && isLatest && <Composer session={session} active={active} latest={current} onSent={onSent} />}
      </div>
      <SessionDetails executions={shown} current={current} transcript={transcript} file={query.file} />
      <PanelSlot name="footer" execution={current} />
    </main>
  );
}

interface PickerProps {
  executions: ExecutionSummary[];
  chosen?: ExecutionSummary;
  onChoose(executionId: string): void;
}

function ExecutionPicker({ executions, chosen, onChoose }: PickerProps) {
  return (
    <div class="field">
      <select aria-label="Run" value={chosen?.id ?? ""} onChange={(event) => onChoose(event.currentTarget.value)}>
        <option value="">All {executions.length} runs</option>
        {executions.map(({ id, title }, index) => (
          <option key={id} value={id}>
            {index + 1}. {visibleLine(title)}
          </option>
        ))}
      </select>
    </div>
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
        {isFolded ? `Show the ${shown.reason === "question" ? "question" : "approval"}` : "Hide"}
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
  const { mutate, isBusy, error } = useSwitch();
  const [isConfirming, setConfirming] = useState(false);
  const cancelling = useMutation();
  const send = (name: "pause" | "resume" | "cancel") => () => client.executions[name](execution.id).finally(onSent);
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
          onClick={() => mutate(send(isPaused ? "resume" : "pause"))}
        />
        <Button label={wideOnly("Cancel")} look="small reject" icon="stop" onClick={() => setConfirming(true)} />
      </div>
      <ErrorMessage error={cancelling.error ?? error} />
      {isConfirming && (
        <ConfirmDialog
          title="Cancel this run?"
          confirm="Cancel the run"
          onClose={() => setConfirming(false)}
          onConfirm={() => cancelling.mutate(send("cancel"))}
        >
          Its commands are stopped and its approvals withdrawn. The files stay as they are, and the session can go on.
        </ConfirmDialog>
      )}
    </>
  );
}
