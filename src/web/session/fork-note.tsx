import type { Session } from "../../api/sessions.js";
import { formatCount, formatList } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { InlineName } from "../components/text.js";
import { sessionHref } from "../router.js";

const MAX_NAMED_FILES = 20;

/** Stands between the conversation that a fork came with and its own. */
export function ForkNote({ fork: { history, left_out } }: { fork: NonNullable<Session["fork"]> }) {
  const source = history.at(-1);
  return (
    <div class="fork-note">
      <p>
        Forked from{" "}
        {source ? (
          <a href={sessionHref(source.session_id, { execution: source.id })}>{visibleLine(source.title)}</a>
        ) : (
          "a session whose record is gone"
        )}
        . This session has its own files, and the original is not changed.
      </p>
      {left_out.length > 0 && (
        <p>
          {formatCount(left_out.length, "file")} could not be copied:{" "}
          <InlineName text={formatList(left_out, MAX_NAMED_FILES)} />
        </p>
      )}
    </div>
  );
}
