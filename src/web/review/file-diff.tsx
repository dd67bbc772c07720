import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { FileDiff } from "../../api/review.js";
import { LIMITS } from "../../domain/limits.js";
import { formatCount } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { Icon } from "../components/icon.js";
import { CodeLine, InlineName } from "../components/text.js";
import { parsePatch } from "./patch.js";

const MORE_ROWS = 1000;

const SIGNS = { added: "+", removed: "−", same: "", hunk: "", remark: "" };
const OMISSIONS = {
  binary: "A binary file.",
  too_large: "The rest of this change is too large to show.",
  not_stored: "The file is too large or unreadable, so there is no copy to compare.",
  secret: "The file may hold secrets, so its content is not shown.",
  ignored: "Git ignores this file and it may hold secrets, so its old content is hidden.",
};

export const UNATTRIBUTED =
  "Some of this change came from none of the agent's calls: a person or a background process made it.";

export function LineCounts({ additions, deletions }: Pick<FileDiff, "additions" | "deletions">) {
  return (
    <span class="counts">
      <span class="added">+{additions}</span> <span class="removed">−{deletions}</span>
    </span>
  );
}

export const FILES_OPEN_AT_FIRST = 8;

interface Props {
  file: FileDiff;
  href?: string;
  startsOpen: boolean;
  buttons?: ComponentChildren;
  outcome?: ComponentChildren;
}

export function FileDiffView({ file, href, startsOpen, buttons, outcome }: Props) {
  const [wanted, setWanted] = useState<boolean>();
  const isOpen = wanted ?? startsOpen;
  return (
    <li class={`file ${file.decision ?? ""}`}>
      <div class="file-head">
        <button type="button" class="disclosure" aria-expanded={isOpen} onClick={() => setWanted(!isOpen)}>
          <Icon name="right" />
          <InlineName text={file.renamed_from ? `${file.renamed_from} → ${file.path}` : file.path} />
        </button>
        {file.kind !== "modified" && <span class="muted">{file.kind}</span>}
        {file.ignored && <span class="pill">Ignored</span>}
        {file.additions + file.deletions > 0 && <LineCounts {...file} />}
        {file.unattributed && <span class="pill">Unattributed</span>}
        {file.decision === "keep" && <span class="pill good">Kept</span>}
        {file.decision === "discard" && <span class="pill">Discarded</span>}
        {href && (
          <a class="button small quiet" href={href} aria-label={`Link to ${visibleLine(file.path)}`}>
            <Icon name="link" />
          </a>
        )}
        {buttons}
      </div>
      {outcome}
      {isOpen && file.unattributed && <p class="omission muted">{UNATTRIBUTED}</p>}
      {isOpen && <Patch patch={file.patch} />}
      {isOpen && file.omitted && <p class="omission muted">{OMISSIONS[file.omitted]}</p>}
    </li>
  );
}

function Patch({ patch }: { patch: string }) {
  const [limit, setLimit] = useState(LIMITS.inbox.diffLines);
  return useMemo(() => {
    const rows = parsePatch(patch);
    return (
      <div class="patch">
        {rows.slice(0, limit).map(({ kind, text, line }) => (
          <div class={`row ${kind}`}>
            <span class="number" data-line={line} />
            <span class="sign">{SIGNS[kind]}</span>
            <span class="exact">
              <CodeLine text={text} />
            </span>
          </div>
        ))}
        {rows.length > limit && (
          <button type="button" class="more" onClick={() => setLimit(limit + MORE_ROWS)}>
            Show {formatCount(Math.min(MORE_ROWS, rows.length - limit), "more line")}
          </button>
        )}
      </div>
    );
  }, [patch, limit]);
}
