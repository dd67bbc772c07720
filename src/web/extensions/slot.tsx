import { useErrorBoundary, useState } from "preact/hooks";
import type { Panel } from "../../api/extensions.js";
import type { Client, ExecutionSummary, Page } from "../../client/index.js";
import { messageOf } from "../../domain/errors.js";
import { useAccount } from "../access/account.js";
import { Problem } from "../controls/problem.js";
import { useLoad } from "../load.js";
import { PanelBox } from "./panel.js";

const POLL_MS = 2000;
/** Read as the page loads, since signing in rewrites the address. */
const IS_SAFE_TAB = new URLSearchParams(location.search).has("safe");

let shared: { executionId: string; at: number; panels: Promise<Page<Panel>> } | undefined;

/** The slots of a page ask at about the same time, and share one request. */
function readPanels(client: Client, executionId: string): Promise<Page<Panel>> {
  if (shared?.executionId !== executionId || performance.now() - shared.at > POLL_MS / 2) {
    shared = { executionId, at: performance.now(), panels: client.extensions.panels(executionId) };
  }
  return shared.panels;
}

const keyOf = ({ id, revision, file }: Panel): string => `${id} ${revision} ${file}`;

function LeftOut({ count }: { count: number }) {
  if (count === 0) return null;
  return <p>{count === 1 ? "1 panel is" : `${count} panels are`} left out, since this tab was opened with ?safe.</p>;
}

/** A place for panels on the session page. What it holds is clipped to it, and a fault there leaves the page working. */
export function Slot({ name, execution }: { name: Panel["slot"]; execution?: ExecutionSummary }) {
  const [error] = useErrorBoundary();
  return (
    <div class="slot" data-slot={name}>
      {error ? (
        <Problem error={{ message: `An extension failed: ${messageOf(error)}` }} />
      ) : (
        execution && <Panels slot={name} execution={execution} />
      )}
    </div>
  );
}

function Panels({ slot, execution }: { slot: Panel["slot"]; execution: ExecutionSummary }) {
  const { client } = useAccount();
  const { value } = useLoad(() => readPanels(client, execution.id), [execution.id], { everyMs: POLL_MS });
  const [hidden, setHidden] = useState<string[]>([]);
  if (IS_SAFE_TAB) return slot === "sidebar" ? <LeftOut count={value?.items.length ?? 0} /> : null;
  // Nothing may lie over what a person reads in order to decide.
  if (slot === "overlay" && execution.phase === "WAITING_FOR_APPROVAL") return null;
  const panels = value?.items.filter((panel) => panel.slot === slot && !hidden.includes(keyOf(panel))) ?? [];
  if (panels.length === 0) return null;
  return (
    <div class={`extension-panels in-${slot}`}>
      {panels.map((panel) => (
        <PanelBox
          key={keyOf(panel)}
          panel={panel}
          phase={execution.phase}
          onHide={slot === "overlay" ? () => setHidden([...hidden, keyOf(panel)]) : undefined}
        />
      ))}
    </div>
  );
}
