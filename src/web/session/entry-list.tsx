import { useContext, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatUsage, PHASE_LABELS } from "../../client/format.js";
import { LIMITS } from "../../domain/limits.js";
import { formatCount } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { useAccount } from "../account.js";
import { useMutation } from "../api-hooks.js";
import { Button } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { Markdown } from "../components/markdown.js";
import { ErrorMessage } from "../components/status.js";
import { Prose, Sentence } from "../components/text.js";
import { createKey } from "../form-draft.js";
import { navigate } from "../router.js";
import { CallView } from "./call-entry.js";
import { RunFailure } from "./failure.js";
import { RightsContext } from "./rights.js";
import type { Entry } from "./transcript.js";

/** While `isFollowing` the window slides with the end. Otherwise it stands still under the reader. */
export function EntryList({ entries, isFollowing = true }: { entries: Entry[]; isFollowing?: boolean }) {
  const list = useRef<HTMLDivElement>(null);
  const [extra, setExtra] = useState({ earlier: 0, later: 0 });
  const held = useRef<{ end: number; anchor?: { element: Element; top: number } }>({ end: 0 }).current;
  if (isFollowing) held.end = entries.length;
  const start = Math.max(0, held.end - LIMITS.inbox.transcriptItems - extra.earlier);
  const end = Math.min(entries.length, held.end + LIMITS.inbox.transcriptItems + extra.later);

  const showLater = () => setExtra({ ...extra, later: extra.later + LIMITS.inbox.transcriptItems });
  function showEarlier(): void {
    const element = list.current?.querySelector(".entry");
    if (element) held.anchor = { element, top: element.getBoundingClientRect().top };
    setExtra({ ...extra, earlier: extra.earlier + LIMITS.inbox.transcriptItems });
  }
  useLayoutEffect(() => {
    const { element, top = 0 } = held.anchor ?? {};
    element?.closest(".scroller")?.scrollBy(0, element.getBoundingClientRect().top - top);
  }, [extra.earlier]);

  return (
    <div class="entries" ref={list}>
      {start > 0 && (
        <Button label={`Show earlier (${formatCount(start, "item")})`} look="small gap" onClick={showEarlier} />
      )}
      {entries.slice(start, end).map((entry, index) => (
        <MemoizedEntry key={start + index} entry={entry} />
      ))}
      {end < entries.length && (
        <Button
          label={`Show later (${formatCount(entries.length - end, "item")})`}
          look="small gap"
          onClick={showLater}
        />
      )}
    </div>
  );
}

function MemoizedEntry({ entry }: { entry: Entry }) {
  return useMemo(
    () => (
      <div class={`entry is-${entry.kind}`}>
        <EntryView entry={entry} />
      </div>
    ),
    [entry, entry.revision],
  );
}

function EntryView({ entry }: { entry: Entry }) {
  const { mayFork } = useContext(RightsContext);
  switch (entry.kind) {
    case "text":
      return <Markdown text={entry.text} />;
    case "call":
      return <CallView entry={entry} subagentEntries={<EntryList entries={entry.entries} />} />;
    case "user":
      return (
        <>
          <p class="byline">
            <strong>{visibleLine(entry.by)}</strong>{" "}
            <time dateTime={entry.at}>
              {new Date(entry.at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}
            </time>
          </p>
          <p class="prose">
            <Prose text={entry.text.trim()} />
          </p>
        </>
      );
    case "notice":
      return (
        <p class="callout">
          <Icon name="info" />
          <span class="prose">
            <Sentence text={entry.text} />
          </span>
        </p>
      );
    case "ending": {
      const { phase, error, usage } = entry.ending;
      return (
        <>
          {error && phase !== "CANCELLED" && <RunFailure error={error} />}
          <div class="ending">
            <span class="sentence">
              {PHASE_LABELS[phase]} · {formatUsage(usage)}
            </span>
            {mayFork && <ForkButton executionId={entry.executionId} />}
          </div>
        </>
      );
    }
  }
}

function ForkButton({ executionId }: { executionId: string }) {
  const { client } = useAccount();
  const { mutate, isBusy, error } = useMutation();
  const [idempotencyKey] = useState(createKey);
  async function fork(): Promise<void> {
    const made = await client.executions.fork(executionId, { idempotencyKey });
    navigate({ page: "sessions", id: made.session_id });
  }
  return (
    <>
      <Button
        label="Fork from here"
        look="small quiet"
        icon="branch"
        aria-disabled={isBusy}
        onClick={() => mutate(fork)}
      />
      <ErrorMessage error={error} />
    </>
  );
}
