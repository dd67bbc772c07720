import type { ComponentChildren } from "preact";
import type { Approval } from "../../client/index.js";
import { LIMITS } from "../../domain/limits.js";
import { counted, durationOf, shorten } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { Name, Prose, Sentence } from "../text/shown.js";

const EXPLAINED_AS = { policy: "Held because", workspace_changed: "Asked again", outcome_unknown: "What is known" };

function Fact({ name, children }: { name: string; children: ComponentChildren }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

export function Facts({ approval, withRationale }: { approval: Approval; withRationale: boolean }) {
  const { rationale, changed_paths: paths = [], approved_by: voters, expires_at: expiry } = approval;
  return (
    <dl class="facts">
      <Fact name="Directory">
        <Name text={approval.cwd} />
      </Fact>
      {withRationale && rationale && (
        <Fact name="Agent says">
          <q>
            <Prose text={shorten(rationale.trim(), LIMITS.inbox.rationaleChars)} />
          </q>
        </Fact>
      )}
      <Fact name={EXPLAINED_AS[approval.reason]}>
        <Sentence text={approval.explanation} />
      </Fact>
      {paths.length > 0 && (
        <Fact name="Changed since">
          <ul class="paths">
            {paths.slice(0, LIMITS.inbox.changedPaths).map((path) => (
              <li key={path}>
                <Name text={path} />
              </li>
            ))}
            {paths.length > LIMITS.inbox.changedPaths && (
              <li>and {counted(paths.length - LIMITS.inbox.changedPaths, "more path")}</li>
            )}
          </ul>
        </Fact>
      )}
      {approval.approvals_needed > 1 && (
        <Fact name="Approvals">
          {voters.length} of {approval.approvals_needed}
          {voters.length > 0 && `: ${voters.map(visibleLine).join(", ")}`}
        </Fact>
      )}
      {expiry && (
        <Fact name="Expires">
          <time dateTime={expiry} title={new Date(expiry).toLocaleString()}>
            in {durationOf(Date.parse(expiry) - Date.now())}
          </time>
          , as a rejection
        </Fact>
      )}
    </dl>
  );
}
