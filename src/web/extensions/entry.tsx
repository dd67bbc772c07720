import { useState } from "preact/hooks";
import type { Extension } from "../../api/extensions.js";
import { formatRights, formatToolsAndPanels, shortRevision } from "../../client/format.js";
import { everyItem } from "../../client/index.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { hasRole, useAccount } from "../access/account.js";
import { Confirm } from "../controls/confirm.js";
import { Problem } from "../controls/problem.js";
import { sessionAddress } from "../frame/route.js";
import { useAct, useLoad } from "../load.js";
import { Exact, Name, Prose } from "../text/shown.js";

const STATES = { active: ["Active", "good"], stopped: ["Stopped", "warn"], draft: ["Not approved", ""] };

export function ExtensionEntry({ extension, onChange }: { extension: Extension; onChange(): void }) {
  const { client, me } = useAccount();
  const { id, owner_id: owner, state, manifest } = extension;
  const [open, setOpen] = useState<"source" | "promote" | "delete">();
  const { act, isBusy, error } = useAct();
  const change = (work: () => Promise<unknown>) => act(() => work().finally(onChange));
  const revision = extension.revision ?? extension.latest_revision;
  const isAgents = owner.startsWith("agt_");
  const mayRun = hasRole(me, isAgents ? "admin" : "approver");
  const toggle = (what: typeof open) => () => setOpen(open === what ? undefined : what);
  const button = (label: string, onClick: () => unknown) => (
    <button type="button" class="button small" aria-disabled={isBusy} onClick={onClick}>
      {label}
    </button>
  );

  return (
    <section class="panel form extension" aria-label={id}>
      <div class="section-head">
        <h2>{id}</h2>
        <span class={`pill ${STATES[state][1]}`}>{STATES[state][0]}</span>
        <span class="muted">
          {shortRevision(revision)} of{" "}
          {isAgents ? `agent ${shortId(owner)}` : <a href={sessionAddress(owner)}>session {shortId(owner)}</a>}
        </span>
        <div class="buttons">
          {button("Source", toggle("source"))}
          {state === "active" &&
            hasRole(me, isAgents ? "approver" : "submitter") &&
            button("Stop", () => change(() => client.extensions.stop(extension)))}
          {state === "stopped" && mayRun && button("Start", () => change(() => client.extensions.start(extension)))}
          {extension.previous_revision &&
            mayRun &&
            button("Roll back", () => change(() => client.extensions.rollback(extension)))}
          {state !== "draft" && !isAgents && hasRole(me, "admin") && button("Promote", toggle("promote"))}
          {hasRole(me, isAgents ? "admin" : "submitter") && button("Delete", toggle("delete"))}
        </div>
      </div>
      <p class="prose">
        {manifest.description && <Prose text={`${manifest.description}\n`} />}
        <span class="muted">
          Adds {formatToolsAndPanels(manifest)}. Rights: {formatRights(manifest)}.
        </span>
      </p>
      <Problem error={error} />
      {open === "source" && <Source extension={extension} revision={revision} />}
      {open === "promote" && (
        <Agents
          onChoose={(agent) =>
            change(() => client.extensions.promote(extension, { agent, revision }).then(() => setOpen(undefined)))
          }
        />
      )}
      {open === "delete" && (
        <Confirm
          title={`Delete ${id}?`}
          confirm="Delete"
          onAnswer={(isConfirmed) => {
            setOpen(undefined);
            if (isConfirmed) void change(() => client.extensions.delete(extension));
          }}
        >
          It stops at once, and its revisions are removed.
        </Confirm>
      )}
    </section>
  );
}

function Source({ extension, revision }: { extension: Extension; revision: string }) {
  const { client } = useAccount();
  const { value, error } = useLoad(() => client.extensions.source(extension, revision), [revision]);
  if (!value) return <Problem error={error} />;
  return Object.entries({ manifest: JSON.stringify(value.manifest, null, 2), ...value.files }).map(([name, text]) => (
    <div key={name}>
      <h3>
        <Name text={name} />
      </h3>
      <Exact text={text} />
    </div>
  ));
}

function Agents({ onChoose }: { onChoose(agentId: string): void }) {
  const { client } = useAccount();
  const { value: agents, error } = useLoad(async () => {
    const found = [];
    for await (const agent of everyItem(client.agents.list)) if (agent.definition.extensions) found.push(agent);
    return found;
  }, []);
  if (!agents) return <Problem error={error} />;
  return (
    <div class="buttons">
      {agents.length > 0 ? "Give it to every session of:" : "No stored agent uses extensions."}
      {agents.map(({ id, definition }) => (
        <button key={id} type="button" class="button small" onClick={() => onChoose(id)}>
          {visibleLine(definition.name ?? id)}
        </button>
      ))}
    </div>
  );
}
