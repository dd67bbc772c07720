import { useState } from "preact/hooks";
import type { Extension } from "../../api/extensions.js";
import { formatRights, formatToolsAndPanels, shortRevision } from "../../client/format.js";
import { everyItem } from "../../client/index.js";
import { shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { hasRole, useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { ConfirmDialog } from "../components/confirm-dialog.js";
import { Button, PageButtons } from "../components/controls.js";
import { EmptyState, ErrorMessage } from "../components/status.js";
import { ExactText, InlineName, Prose } from "../components/text.js";
import { useSwitch } from "../components/use-switch.js";
import { navigate, type RouteQuery, sessionHref, useRoute } from "../router.js";

const POLL_MS = 3000;
const STATES = { active: ["Active", "good"], stopped: ["Stopped", "warn"], draft: ["Not approved", ""] };

/** Its address holds the cursors of the `pages` so far, and the extension whose `source` is open. */
export function ExtensionsPage() {
  const { client, me } = useAccount();
  const { pages, source } = useRoute().query ?? {};
  const cursors = pages ? pages.split(".") : [];
  const show = (query: RouteQuery) => navigate({ page: "extensions", query });
  const { value, error, reload } = useQuery(
    () => Promise.all([client.extensions.list({ cursor: cursors.at(-1) }), client.extensions.safeMode()]),
    [pages],
    { everyMs: POLL_MS },
  );
  const switching = useSwitch();
  const [page, safeMode] = value ?? [];
  const setSafeMode = (on: boolean) => switching.mutate(() => client.extensions.setSafeMode(on).finally(reload));

  return (
    <main class="page">
      <div class="page-head">
        <h1>Extensions</h1>
        {safeMode && hasRole(me, safeMode.on ? "admin" : "approver") && (
          <Button
            label={safeMode.on ? "Leave safe mode" : "Turn all off"}
            aria-disabled={switching.isBusy}
            onClick={() => setSafeMode(!safeMode.on)}
          />
        )}
      </div>
      <ErrorMessage error={switching.error ?? (page ? undefined : error)} />
      {safeMode?.on && (
        <p class="callout" role="status">
          <span>
            Safe mode is on, set by <InlineName text={safeMode.set_by ?? ""} />. No extension runs, and no panel is
            shown.
          </span>
        </p>
      )}
      {page?.items.length === 0 && (
        <EmptyState title="No extensions yet">
          <p class="muted">
            An agent with <code>extensions: true</code> can write tools and panels of its own. You approve their source.
          </p>
        </EmptyState>
      )}
      {page?.items.map((extension) => {
        const name = `${extension.owner_id}.${extension.id}`;
        const onToggleSource = () => show({ pages, source: source === name ? undefined : name });
        return (
          <ExtensionCard
            key={name}
            extension={extension}
            showsSource={source === name}
            onToggleSource={onToggleSource}
            onChange={reload}
          />
        );
      })}
      <PageButtons
        labels={["Back", "More"]}
        cursors={cursors}
        next={page?.next_cursor}
        onChange={(next) => show({ pages: next.join(".") })}
      />
    </main>
  );
}

interface CardProps {
  extension: Extension;
  showsSource: boolean;
  onToggleSource(): void;
  onChange(): void;
}

function ExtensionCard({ extension, showsSource, onToggleSource, onChange }: CardProps) {
  const { client, me } = useAccount();
  const { id, owner_id: owner, state, manifest } = extension;
  const [open, setOpen] = useState<"promote" | "delete">();
  const { mutate, isBusy, error } = useSwitch();
  const change = (work: () => Promise<unknown>) => mutate(() => work().finally(onChange));
  const revision = extension.revision ?? extension.latest_revision;
  const isAgents = owner.startsWith("agt_");
  const mayRun = hasRole(me, isAgents ? "admin" : "approver");
  const send = (verb: "stop" | "start" | "delete") => () => change(() => client.extensions[verb](extension));
  const rollBack = () =>
    change(() => client.extensions.rollback(extension, { to: extension.previous_revision ?? undefined }));
  const promote = (agent: string) =>
    change(() => client.extensions.promote(extension, { agent, revision }).then(() => setOpen(undefined)));
  const toggle = (what: typeof open) => () => setOpen(open === what ? undefined : what);
  const button = (label: string, onClick: () => unknown) => (
    <Button label={label} look="small" aria-disabled={isBusy} onClick={onClick} />
  );

  return (
    <section class="panel form extension" aria-label={id}>
      <div class="section-head">
        <h2>{id}</h2>
        <span class={`pill ${STATES[state][1]}`}>{STATES[state][0]}</span>
        <span class="muted">
          {shortRevision(revision)} of{" "}
          {isAgents ? `agent ${shortId(owner)}` : <a href={sessionHref(owner)}>session {shortId(owner)}</a>}
        </span>
        <div class="buttons">
          {button("Source", onToggleSource)}
          {state === "active" && hasRole(me, isAgents ? "approver" : "submitter") && button("Stop", send("stop"))}
          {state === "stopped" && mayRun && button("Start", send("start"))}
          {extension.previous_revision && mayRun && button("Roll back", rollBack)}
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
      <ErrorMessage error={error} />
      {showsSource && <SourceFiles key={revision} extension={extension} revision={revision} />}
      {open === "promote" && <AgentPicker onChoose={promote} />}
      {open === "delete" && (
        <ConfirmDialog
          title={`Delete ${id}?`}
          confirm="Delete"
          onClose={() => setOpen(undefined)}
          onConfirm={send("delete")}
        >
          It stops at once, and its revisions are removed.
        </ConfirmDialog>
      )}
    </section>
  );
}

function SourceFiles({ extension, revision }: { extension: Extension; revision: string }) {
  const { client } = useAccount();
  const { value, error } = useQuery(() => client.extensions.source(extension, revision), [revision]);
  if (!value) return <ErrorMessage error={error} />;
  return Object.entries({ manifest: JSON.stringify(value.manifest, null, 2), ...value.files }).map(([name, text]) => (
    <div key={name}>
      <h3>
        <InlineName text={name} />
      </h3>
      <ExactText text={text} />
    </div>
  ));
}

function AgentPicker({ onChoose }: { onChoose(agentId: string): void }) {
  const { client } = useAccount();
  const { value: agents, error } = useQuery(async () => {
    const found = [];
    for await (const agent of everyItem(client.agents.list)) if (agent.definition.extensions) found.push(agent);
    return found;
  }, []);
  if (!agents) return <ErrorMessage error={error} />;
  return (
    <div class="buttons">
      {agents.length > 0 ? "Give it to every session of:" : "No stored agent uses extensions."}
      {agents.map(({ id, definition }) => (
        <Button label={visibleLine(definition.name ?? id)} look="small" key={id} onClick={() => onChoose(id)} />
      ))}
    </div>
  );
}
