import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ChangeDecision, ChangeProgress, FileDiff } from "../../api/review.js";
import { formatChangeProgress } from "../../client/change-progress.js";
import type { ExecutionSummary } from "../../client/index.js";
import type { Failure } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { formatCount, formatList } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useMutation } from "../api-hooks.js";
import { ConfirmDialog } from "../components/confirm-dialog.js";
import { Button } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { InlineName } from "../components/text.js";
import { sessionHref } from "../router.js";
import { FILES_OPEN_AT_FIRST, FileDiffView, LineCounts, UNATTRIBUTED } from "./file-diff.js";
import { useDiff } from "./use-diff.js";

const MAX_NAMED_FILES = 5;
/** The place of the buttons that act on every row. */
const HEAD = "";

interface Props {
  execution: ExecutionSummary;
  title: string;
  /** Only this file or directory. */
  path?: string;
  mayDecide?: boolean;
}

/** Rows as they were when a button was pressed, and where that button is. */
interface Selection {
  place: string;
  files: FileDiff[];
}

/** Gives each row a name that outlasts a change to it. A path can have several rows, which are neighbours. */
function nameRows(files: FileDiff[]): { place: string; file: FileDiff }[] {
  let repeats = 0;
  return files.map((file, index) => {
    repeats = files[index - 1]?.path === file.path ? repeats + 1 : 0;
    return { place: `${repeats} ${file.path}`, file };
  });
}

/** What one execution did to the files. A keep, discard or undo names the versions that are on show. */
export function Changes({ execution, title, path, mayDecide = false }: Props) {
  const { id, session_id, phase } = execution;
  const { client } = useAccount();
  const [morePages, setMorePages] = useState(0);
  const [toDiscard, setToDiscard] = useState<Selection>();
  const [latest, setLatest] = useState<{ place: string; notices?: string[] }>({ place: HEAD });
  const [progress, setProgress] = useState<ChangeProgress | null>();
  const diff = useDiff(execution, morePages, path);
  const { mutate, isBusy, error } = useMutation();
  const { files = [], total = 0, incomplete } = diff.value ?? {};
  const unshown = total - files.length;
  const rows = nameRows(files);

  const decide = ({ place, files }: Selection, decision: ChangeDecision): Promise<void> =>
    mutate(async () => {
      setLatest({ place });
      const request = { ...decision, versions: files.map(({ version }) => version) };
      const { notices } = await client.executions
        .decideChanges(id, request, { onProgress: setProgress })
        .finally(() => {
          setProgress(undefined);
          diff.reload();
        });
      setLatest({ place, notices });
    });
  const isAtRest = phase !== "IN_PROGRESS" && phase !== "PENDING";
  const mayChange = mayDecide && isAtRest;
  function renderButtons(what: string, selection: Selection) {
    const [first] = selection.files;
    if (!mayChange || !first || first.decision === "discard") return null;
    const button = (verb: string, look: string, onClick: () => unknown) => (
      <Button
        label={selection.place === HEAD ? `${verb} ${what}` : verb}
        look={look}
        aria-label={`${verb} ${what}`}
        aria-disabled={isBusy}
        onClick={onClick}
      />
    );
    return (
      <span class="buttons">
        {!first.decision && button("Keep", "small", () => decide(selection, { action: "keep" }))}
        {button("Discard", "small reject", () => isBusy || setToDiscard(selection))}
      </span>
    );
  }
  const outcomePlace = rows.some(({ place }) => place === latest.place) ? latest.place : HEAD;
  const renderOutcome = (place: string) =>
    place === outcomePlace && (
      <Outcome error={error} progress={progress} notices={latest.notices?.filter((it) => it !== incomplete)} />
    );
  const sum = (count: "additions" | "deletions"): number => files.reduce((total, file) => total + file[count], 0);
  const moreButton = unshown > 0 && (
    <Button
      label={unshown > LIMITS.api.pageItems ? "Show more" : "Show the rest"}
      look="small"
      onClick={() => setMorePages(morePages + 1)}
    />
  );
  const reviewHref = sessionHref(session_id, { execution: id, view: "changes" });

  return (
    <div class="changes">
      <div class="section-head">
        <h2 class="clip">
          <a href={reviewHref}>{title}</a>
        </h2>
        {files.length > 0 && (
          <span class="muted totals">
            {unshown > 0
              ? `${files.length.toLocaleString("en")} of ${total.toLocaleString("en")}`
              : formatCount(new Set(files.map(({ path }) => path)).size, "file")}{" "}
            <LineCounts additions={sum("additions")} deletions={sum("deletions")} />
          </span>
        )}
        {moreButton}
        {path ? (
          <a href={reviewHref}>Show all files</a>
        ) : (
          renderButtons(unshown > 0 ? "all shown" : "all", {
            place: HEAD,
            files: files.filter(({ decision }) => !decision),
          })
        )}
      </div>
      <ErrorMessage error={diff.error} />
      {incomplete && (
        <p class="callout" role="status">
          {visibleLine(incomplete)}
        </p>
      )}
      {mayChange && !path && files.some(({ decision }) => decision === "discard") && (
        <div class="section-head">
          <Button
            label="Undo the last discard"
            look="small"
            aria-disabled={isBusy}
            onClick={() => decide({ place: HEAD, files }, { action: "undo" })}
          />
        </div>
      )}
      {renderOutcome(HEAD)}
      {diff.value && files.length === 0 && !incomplete && (
        <p class="muted">{isAtRest ? "No file has changed." : "No file has changed yet."}</p>
      )}
      <ul class="files">
        {rows.map(({ place, file }, index) => (
          <FileDiffView
            key={place}
            file={file}
            href={sessionHref(session_id, { execution: id, file: file.path })}
            startsOpen={path !== undefined || (index < FILES_OPEN_AT_FIRST && file.decision === null)}
            buttons={renderButtons(visibleLine(file.path), { place, files: [file] })}
            outcome={renderOutcome(place)}
          />
        ))}
      </ul>
      {moreButton}
      {toDiscard && (
        <DiscardDialog
          selection={toDiscard}
          onClose={() => setToDiscard(undefined)}
          onConfirm={(decision) => decide(toDiscard, decision)}
        />
      )}
    </div>
  );
}

/** How a decision is going or went. It stands beside the button that made it. */
function Outcome({
  error,
  progress,
  notices = [],
}: {
  error?: Failure;
  progress?: ChangeProgress | null;
  notices?: string[];
}) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (error) element.current?.scrollIntoView({ block: "nearest" });
  }, [error]);
  return (
    <div class="outcome" ref={element}>
      <ErrorMessage error={error} />
      {progress !== undefined && (
        <label class="callout">
          <progress max={progress?.total || 1} value={progress?.total ? progress.done : undefined} />
          {formatChangeProgress(progress)}
        </label>
      )}
      {notices.map((notice) => (
        <p class="callout" role="status">
          {visibleLine(notice)}
        </p>
      ))}
    </div>
  );
}

interface DialogProps {
  selection: Selection;
  onClose(): void;
  onConfirm(decision: ChangeDecision): unknown;
}

function DiscardDialog({ selection: { place, files }, onClose, onConfirm }: DialogProps) {
  const isUnattributed = place !== HEAD && files.some(({ unattributed }) => unattributed);
  return (
    <ConfirmDialog
      title={files.length > 1 ? `Discard these ${files.length} changes?` : "Discard this change?"}
      confirm={isUnattributed ? "Discard anyway" : "Discard"}
      onClose={onClose}
      onConfirm={() => onConfirm({ action: "discard", include_unattributed: isUnattributed || undefined })}
    >
      What you were shown of{" "}
      <InlineName text={formatList([...new Set(files.map(({ path }) => path))], MAX_NAMED_FILES)} /> is taken back, and
      the agent is told. If a file has been edited since, nothing is changed. What you saved while a command ran goes
      too, and you can undo the discard to get it back.
      {isUnattributed && <strong> {UNATTRIBUTED} That is undone too.</strong>}
    </ConfirmDialog>
  );
}
