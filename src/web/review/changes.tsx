import { useState } from "preact/hooks";
import type { ChangeDecision, ChangeProgress, FileDiff } from "../../api/review.js";
import { formatChangeProgress } from "../../client/change-progress.js";
import type { Client, ExecutionSummary } from "../../client/index.js";
import { LIMITS } from "../../domain/limits.js";
import { formatCount } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useMutation, useQuery } from "../api-hooks.js";
import { ConfirmDialog } from "../components/confirm-dialog.js";
import { Button } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { InlineName } from "../components/text.js";
import { FileDiffView, LineCounts, UNATTRIBUTED } from "./file-diff.js";

const FILES_OPEN_AT_FIRST = 8;

interface Props {
  execution: ExecutionSummary;
  title: string;
  mayDecide?: boolean;
}

async function readFiles(client: Client, executionId: string, pages: number) {
  const files: FileDiff[] = [];
  let cursor: string | null = null;
  let incomplete: string | undefined;
  for (let page = 0; page === 0 || (cursor !== null && page < pages); page++) {
    const reply = await client.executions.diff(executionId, { cursor, limit: LIMITS.inbox.diffFiles });
    files.push(...reply.items);
    cursor = reply.next_cursor;
    incomplete = reply.incomplete;
  }
  return { files, incomplete, hasMore: cursor !== null };
}

/** What one execution did to the files, with keep and discard. */
export function Changes({ execution: { id, phase, turn_seq }, title, mayDecide = false }: Props) {
  const { client } = useAccount();
  const [pages, setPages] = useState(1);
  const [toDiscard, setToDiscard] = useState<Omit<ChangeDecision, "action">>();
  const [notices, setNotices] = useState<string[]>([]);
  const [progress, setProgress] = useState<ChangeProgress | null>();
  const diff = useQuery(() => readFiles(client, id, pages), [id, phase, turn_seq, pages]);
  const { mutate, isBusy, error } = useMutation();
  const { files = [], hasMore = false, incomplete } = diff.value ?? {};

  const decide = (decision: ChangeDecision): Promise<void> =>
    mutate(async () => {
      const outcome = await client.executions.decideChanges(id, decision, { onProgress: setProgress }).finally(() => {
        setProgress(undefined);
        diff.reload();
      });
      setNotices(outcome.notices ?? []);
    });
  const isAtRest = phase !== "IN_PROGRESS" && phase !== "PENDING";
  const isUnattributed = (paths?: string[]): boolean =>
    files.some(({ path, unattributed, decision }) => unattributed && decision !== "discard" && paths?.includes(path));
  const mayChange = mayDecide && isAtRest;
  function renderButtons(what: string, paths?: string[], decision?: FileDiff["decision"]) {
    if (!mayChange || decision === "discard") return null;
    const button = (verb: string, look: string, onClick: () => unknown) => (
      <Button
        label={paths ? verb : `${verb} all`}
        look={look}
        aria-label={`${verb} ${what}`}
        aria-disabled={isBusy}
        onClick={onClick}
      />
    );
    const askToDiscard = () => setToDiscard({ paths, ...(isUnattributed(paths) && { include_unattributed: true }) });
    return (
      <span class="buttons">
        {!decision && button("Keep", "small", () => decide({ action: "keep", paths }))}
        {button("Discard", "small reject", () => isBusy || askToDiscard())}
      </span>
    );
  }
  const sum = (count: "additions" | "deletions"): number => files.reduce((total, file) => total + file[count], 0);
  const [onlyPath] = toDiscard?.paths ?? [];

  return (
    <div class="changes">
      <div class="section-head">
        <h2 class="clip">{title}</h2>
        {files.length > 0 && (
          <span class="muted totals">
            {hasMore && "over "}
            {formatCount(new Set(files.map(({ path }) => path)).size, "file")}{" "}
            <LineCounts additions={sum("additions")} deletions={sum("deletions")} />
          </span>
        )}
        {(hasMore || files.some(({ decision }) => !decision)) && renderButtons("all")}
      </div>
      <ErrorMessage error={error ?? diff.error} />
      {progress !== undefined && (
        <label class="callout">
          <progress max={progress?.total || 1} value={progress?.total ? progress.done : undefined} />
          {formatChangeProgress(progress)}
        </label>
      )}
      {[...new Set([incomplete ?? [], notices].flat())].map((notice) => (
        <p class="callout" role="status">
          {visibleLine(notice)}
        </p>
      ))}
      {mayChange && files.some(({ decision }) => decision === "discard") && (
        <div class="section-head">
          <Button
            label="Undo the last discard"
            look="small"
            aria-disabled={isBusy}
            onClick={() => decide({ action: "undo" })}
          />
        </div>
      )}
      {diff.value && files.length === 0 && !incomplete && (
        <p class="muted">{isAtRest ? "No file has changed." : "Changes show here each time that the agent stops."}</p>
      )}
      <ul class="files">
        {files.map((file, index) => (
          <FileDiffView key={`${index} ${file.path}`} file={file} startsOpen={index < FILES_OPEN_AT_FIRST}>
            {renderButtons(visibleLine(file.path), [file.path], file.decision)}
          </FileDiffView>
        ))}
      </ul>
      {hasMore && <Button label="Show more files" onClick={() => setPages(pages + 1)} />}
      {toDiscard && (
        <ConfirmDialog
          title={onlyPath ? "Discard this change?" : "Discard all changes?"}
          confirm={toDiscard.include_unattributed ? "Discard anyway" : "Discard"}
          onClose={() => setToDiscard(undefined)}
          onConfirm={() => decide({ action: "discard", ...toDiscard })}
        >
          {onlyPath ? <InlineName text={onlyPath} /> : "Every file that you have not kept"} goes back to how it was
          before this run, and the agent is told. If it has been edited since, nothing is changed. What you saved while
          a command ran goes too, and you can undo the discard to get it back.
          {toDiscard.include_unattributed && <strong> {UNATTRIBUTED} That is undone too.</strong>}
        </ConfirmDialog>
      )}
    </div>
  );
}
