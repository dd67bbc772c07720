import { createContext } from "preact";
import { useContext, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatUsage, PHASE_LABELS } from "../../client/format.js";
import { LIMITS } from "../../domain/limits.js";
import { counted } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { Icon } from "../controls/icon.js";
import { Problem } from "../controls/problem.js";
import { Markdown } from "../text/markdown.js";
import { Prose } from "../text/shown.js";
import { CallView } from "./call-entry.js";
import { ForkButton } from "./fork.js";
import type { Entry } from "./transcript.js";

export const MayFork = createContext(false);

/** While `isFollowing` the window slides with the end. Otherwise it stands still under the reader. */
export function Entries({ entries, isFollowing = true }: { entries: Entry[]; isFollowing?: boolean }) {
  const list = useRef<HTMLDivElement>(null);
  const [extra, setExtra] = useState({ earlier: 0, later: 0 });
  const held = useRef<{ end: number; anchor?: { element: Element; top: number } }>({ end: 0 }).current;
  if (isFollowing) held.end = entries.length;
  const start = Math.max(0, held.end - LIMITS.inbox.transcriptItems - extra.earlier);
  const end = Math.min(entries.length, held.end + LIMITS.inbox.transcriptItems + extra.later);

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
        <button type="button" class="button small gap" onClick={showEarlier}>
          Show earlier ({counted(start, "item")})
        </button>
      )}
      {entries.slice(start, end).map((entry, index) => (
        <Remembered key={start + index} entry={entry} />
      ))}
      {end < entries.length && (
        <button
          type="button"
          class="button small gap"
          onClick={() => setExtra({ ...extra, later: extra.later + LIMITS.inbox.transcriptItems })}
        >
          Show later ({counted(entries.length - end, "item")})
        </button>
      )}
    </div>
  );
}

function Remembered({ entry }: { entry: Entry }) {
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
  const mayFork = useContext(MayFork);
  switch (entry.kind) {
    case "text":
      return <Markdown text={entry.text} />;
    case "call":
      return (
        <CallView entry={entry}>
          <Entries entries={entry.entries} />
        </CallView>
      );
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
            <Prose text={entry.text} />
          </span>
        </p>
      );
    case "ending": {
      const { phase, error, usage } = entry.ending;
      return (
        <>
          <Problem error={phase === "CANCELLED" ? undefined : (error ?? undefined)} />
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
