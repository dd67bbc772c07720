import { useState } from "preact/hooks";
import { hasRole, useAccount } from "../access/account.js";
import { Problem } from "../controls/problem.js";
import { useAct, useLoad } from "../load.js";
import { Name } from "../text/shown.js";
import { ExtensionEntry } from "./entry.js";

const POLL_MS = 3000;

export function ExtensionsPage() {
  const { client, me } = useAccount();
  const [cursors, setCursors] = useState<string[]>([]);
  const { value, error, reload } = useLoad(
    () => Promise.all([client.extensions.list({ cursor: cursors.at(-1) }), client.extensions.safeMode()]),
    [cursors],
    { everyMs: POLL_MS },
  );
  const switching = useAct();
  const [page, safeMode] = value ?? [];
  const next = page?.next_cursor;

  return (
    <main class="page">
      <div class="page-head">
        <h1>Extensions</h1>
        {safeMode && hasRole(me, safeMode.on ? "admin" : "approver") && (
          <button
            type="button"
            class="button"
            aria-disabled={switching.isBusy}
            onClick={() => switching.act(() => client.extensions.setSafeMode(!safeMode.on).finally(reload))}
          >
            {safeMode.on ? "Leave safe mode" : "Turn all off"}
          </button>
        )}
      </div>
      <Problem error={switching.error ?? (page ? undefined : error)} />
      {safeMode?.on && (
        <p class="callout" role="status">
          <span>
            Safe mode is on, set by <Name text={safeMode.set_by ?? ""} />. No extension runs, and no panel is shown.
          </span>
        </p>
      )}
      {page?.items.length === 0 && (
        <div class="empty">
          <h2>No extensions yet</h2>
          <p class="muted">
            An agent with <code>extensions: true</code> can write tools and panels of its own. You approve their source.
          </p>
        </div>
      )}
      {page?.items.map((extension) => (
        <ExtensionEntry key={`${extension.owner_id}/${extension.id}`} extension={extension} onChange={reload} />
      ))}
      <div class="buttons end">
        {cursors.length > 0 && (
          <button type="button" class="button" onClick={() => setCursors(cursors.slice(0, -1))}>
            Back
          </button>
        )}
        {next && (
          <button type="button" class="button" onClick={() => cursors.includes(next) || setCursors([...cursors, next])}>
            More
          </button>
        )}
      </div>
    </main>
  );
}
