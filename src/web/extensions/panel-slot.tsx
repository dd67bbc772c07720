import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import type { Panel } from "../../api/extensions.js";
import type { Client, ExecutionSummary, Page, Phase } from "../../client/index.js";
import { errorMessage } from "../../domain/errors.js";
import { useAccount } from "../account.js";
import { useQuery } from "../api-hooks.js";
import { Button } from "../components/controls.js";
import { ErrorMessage } from "../components/status.js";
import { InlineName } from "../components/text.js";
import { useEventListener } from "../use-event-listener.js";
import type { FromFrame, ToFrame } from "./frame/main.js";

const POLL_MS = 2000;
/** Read as the page loads, since signing in rewrites the address. */
const IS_SAFE_TAB = new URLSearchParams(location.search).has("safe");
const MIN_HEIGHT = 20;
const MAX_HEIGHT = { sidebar: 400, overlay: 200, footer: MIN_HEIGHT };

/** A place for panels on the session page. What it holds is clipped to it, and an error there leaves the page working. */
export function PanelSlot({ name, execution }: { name: Panel["slot"]; execution?: ExecutionSummary }) {
  const [error] = useErrorBoundary();
  return (
    <div class="slot" data-slot={name}>
      {error && <ErrorMessage error={{ message: `An extension failed: ${errorMessage(error)}` }} />}
      {!error && execution && <Panels slot={name} execution={execution} />}
    </div>
  );
}

function Panels({ slot, execution }: { slot: Panel["slot"]; execution: ExecutionSummary }) {
  const { client } = useAccount();
  const { value } = useQuery(() => readPanels(client, execution.id), [execution.id], { everyMs: POLL_MS });
  const [hidden, setHidden] = useState<string[]>([]);
  if (IS_SAFE_TAB) return slot === "sidebar" ? <SafeTabNotice count={value?.items.length ?? 0} /> : null;
  // Nothing may lie over what a person reads in order to decide.
  if (slot === "overlay" && execution.phase === "WAITING_FOR_APPROVAL") return null;
  const panels = value?.items.filter((panel) => panel.slot === slot && !hidden.includes(panelKey(panel))) ?? [];
  if (panels.length === 0) return null;
  return (
    <div class={`extension-panels in-${slot}`}>
      {panels.map((panel) => (
        <PanelBox
          key={panelKey(panel)}
          panel={panel}
          phase={execution.phase}
          onHide={slot === "overlay" ? () => setHidden([...hidden, panelKey(panel)]) : undefined}
        />
      ))}
    </div>
  );
}

function SafeTabNotice({ count }: { count: number }) {
  if (count === 0) return null;
  return <p>{count === 1 ? "1 panel is" : `${count} panels are`} left out, since this tab was opened with ?safe.</p>;
}

/** The border and the label are the page's own, so a panel cannot shed them. */
function PanelBox({ panel, phase, onHide }: { panel: Panel; phase: Phase; onHide?(): void }) {
  const { client } = useAccount();
  const { id, revision, file, title, slot, config, calls } = panel;
  const source = useQuery(() => client.extensions.source(panel, revision), [revision]);
  const script = source.value?.files[file];
  const frame = useRef<HTMLIFrameElement>(null);
  const [loads, setLoads] = useState(0);
  const [height, setHeight] = useState(MIN_HEIGHT);

  // A frame can only report that it is ready, and its height.
  useEventListener(window, "message", ({ source: sender, data }: MessageEvent<FromFrame | undefined>) => {
    if (sender === null || sender !== frame.current?.contentWindow) return;
    if (data?.kind === "ready") setLoads((count) => count + 1);
    if (data?.kind === "height") setHeight(Math.min(MAX_HEIGHT[slot], Math.max(MIN_HEIGHT, Number(data.pixels) || 0)));
  });

  const state = { phase, config, calls };
  const { colorScheme } = getComputedStyle(document.documentElement);
  useEffect(() => {
    if (loads === 0 || script === undefined) return;
    // A sandboxed frame has no origin to name.
    frame.current?.contentWindow?.postMessage({ script, state, colorScheme } satisfies ToFrame, "*");
  }, [loads, script, JSON.stringify(state), colorScheme]);

  return (
    <section class="extension-panel" aria-label={`Extension ${id}`}>
      <header>
        <span>
          Extension {id}: <InlineName text={title} />
        </span>
        {onHide && <Button label="Hide" look="small quiet" onClick={onHide} />}
      </header>
      <ErrorMessage error={source.error} />
      {script !== undefined && (
        <iframe ref={frame} title={`Panel of ${id}`} src="panel-frame" sandbox="allow-scripts" height={height} />
      )}
    </section>
  );
}

let shared: { executionId: string; at: number; panels: Promise<Page<Panel>> } | undefined;

/** The slots of a page ask at about the same time, and share one request. */
function readPanels(client: Client, executionId: string): Promise<Page<Panel>> {
  if (shared?.executionId !== executionId || performance.now() - shared.at > POLL_MS / 2) {
    shared = { executionId, at: performance.now(), panels: client.extensions.panels(executionId) };
  }
  return shared.panels;
}

const panelKey = ({ id, revision, file }: Panel): string => `${id} ${revision} ${file}`;
