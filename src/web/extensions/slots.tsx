import { useState } from "preact/hooks";
import type { Client, Page } from "../../client/index.js";
import type { Panel } from "../../extensions/wire.js";
import type { SlotProps } from "../frame/slot.js";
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

export function panelsIn(slot: Panel["slot"]) {
  return function Panels({ client, execution }: SlotProps) {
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
            {...{ client, panel, phase: execution.phase }}
            onHide={slot === "overlay" ? () => setHidden([...hidden, keyOf(panel)]) : undefined}
          />
        ))}
      </div>
    );
  };
}
