// What an approval card says: its title, the call, and the facts around it.
import type { ComponentChildren } from "preact";
import type { Approval } from "../../client/index.js";
import { describeCall, formatApprovalQuestion, referToCall, splitArguments } from "../../client/narration.js";
import type { JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { firstChars, formatCount, formatDuration, shorten } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { Checkout } from "../components/checkout.js";
import type { IconName } from "../components/icon.js";
import { ExactText, InlineName, Prose, Sentence } from "../components/text.js";

export const REASONS: Record<Approval["reason"], { label: string; icon: IconName; explanationLabel?: string }> = {
  policy: { label: "Needs approval", icon: "shield", explanationLabel: "Held because" },
  workspace_changed: { label: "Workspace changed", icon: "changed", explanationLabel: "Asked again" },
  outcome_unknown: { label: "Outcome unknown", icon: "warning", explanationLabel: "What is known" },
  question: { label: "Question", icon: "question" },
};

const MAX_PREVIEW_CHARS = 160;

export const formatPreview = (approval: Approval): string =>
  visibleLine(firstChars(describeCall(approval), MAX_PREVIEW_CHARS));

export function formatApprovalTitle(approval: Approval): string {
  const what = referToCall(approval);
  if (approval.reason === "outcome_unknown") return `Nobody saw ${what} end`;
  if (approval.reason === "workspace_changed")
    return `${approval.changed_paths?.length ? "Files" : "The workspace"} changed. Still run ${what}?`;
  return formatApprovalQuestion(approval);
}

/** A whole call: every argument, and nothing shortened. A string stands bare, any other value as JSON. */
export function CallArguments({ tool, args }: { tool: string; args: JsonObject }) {
  const { command, others } = splitArguments({ tool, args });
  return (
    <div class="whole-call">
      {command !== undefined && (
        <div class="command">
          <ExactText text={command} />
        </div>
      )}
      {command === undefined && others.length === 0 && <p class="muted">It has no arguments.</p>}
      {others.length > 0 && (
        <dl class="arguments">
          {others.map(([name, value]) => (
            <div key={name}>
              <dt>
                <InlineName text={name} />
                {typeof value !== "string" && " (JSON)"}
              </dt>
              <dd>
                <ExactText text={typeof value === "string" ? value : JSON.stringify(value, null, 2)} />
              </dd>
            </div>
          ))}
        </dl>
      )}
    </div>
  );
}

/** An edited call beside the one that the model made. */
export function EditedCall({ tool, args, original }: { tool: string; args: JsonObject; original: JsonObject }) {
  return (
    <dl class="arguments">
      <Detail name="Approved as edited">
        <CallArguments tool={tool} args={args} />
      </Detail>
      <Detail name="The agent asked for">
        <CallArguments tool={tool} args={original} />
      </Detail>
    </dl>
  );
}

/** What is approved along with a call, such as an extension's rights and source: whole, like the call. */
export function Exhibits({ exhibits = [] }: Pick<Approval, "exhibits">) {
  if (exhibits.length === 0) return null;
  return (
    <dl class="arguments">
      {exhibits.map(({ title, format, text }) => (
        <Detail name={<InlineName text={title} />}>
          <ExactText text={text} isDiff={format === "diff"} />
        </Detail>
      ))}
    </dl>
  );
}

export function ApprovalDetails({ approval, withRationale }: { approval: Approval; withRationale: boolean }) {
  const { rationale, changed_paths: paths = [], approved_by: voters, expires_at: expiry } = approval;
  const { explanationLabel } = REASONS[approval.reason];
  const unlisted = paths.length - LIMITS.inbox.changedPaths;
  return (
    <dl class="facts">
      {approval.repository !== null && (
        <Detail name="Repository">
          <Checkout {...approval} />
        </Detail>
      )}
      <Detail name="Directory">
        <InlineName text={approval.cwd} />
      </Detail>
      {withRationale && rationale && (
        <Detail name="Agent says">
          <Prose as="q" text={shorten(rationale.trim(), LIMITS.inbox.rationaleChars)} />
        </Detail>
      )}
      {explanationLabel && (
        <Detail name={explanationLabel}>
          <Sentence text={approval.explanation} />
        </Detail>
      )}
      {paths.length > 0 && (
        <Detail name="Changed since">
          <ul class="paths">
            {paths.slice(0, LIMITS.inbox.changedPaths).map((path) => (
              <li key={path}>
                <InlineName text={path} />
              </li>
            ))}
            {unlisted > 0 && <li>and {formatCount(unlisted, "more path")}</li>}
          </ul>
        </Detail>
      )}
      {approval.approvals_needed > 1 && (
        <Detail name="Approvals">
          {voters.length} of {approval.approvals_needed}
          {voters.length > 0 && `: ${voters.map(visibleLine).join(", ")}`}
        </Detail>
      )}
      {expiry && approval.state === "open" && (
        <Detail name="Expires">
          <time dateTime={expiry} title={new Date(expiry).toLocaleString()}>
            in {formatDuration(Date.parse(expiry) - Date.now())}
          </time>
          {approval.reason === "question" ? ", and the agent then decides" : ", as a rejection"}
        </Detail>
      )}
    </dl>
  );
}

export function Detail({ name, children }: { name: ComponentChildren; children: ComponentChildren }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}
