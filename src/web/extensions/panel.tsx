import { useEffect, useRef, useState } from "preact/hooks";
import type { Panel } from "../../api/extensions.js";
import type { Phase } from "../../client/index.js";
import { useAccount } from "../access/account.js";
import { Problem } from "../controls/problem.js";
import { useLoad } from "../load.js";
import { Name } from "../text/shown.js";
import type { FromFrame, PanelState, ToFrame } from "./bridge.js";

const MIN_HEIGHT = 20;
const MAX_HEIGHT = { sidebar: 400, overlay: 200, footer: MIN_HEIGHT };

interface PanelProps {
  panel: Panel;
  phase: Phase;
  onHide?(): void;
}

/** The border and the label are the page's own, so a panel cannot shed them. */
export function PanelBox({ panel, phase, onHide }: PanelProps) {
  const { client } = useAccount();
  const { id, revision, file, title, slot, config, calls } = panel;
  const source = useLoad(() => client.extensions.source(panel, revision), [revision]);
  const script = source.value?.files[file];
  const frame = useRef<HTMLIFrameElement>(null);
  const [loads, setLoads] = useState(0);
  const [height, setHeight] = useState(MIN_HEIGHT);

  useEffect(() => {
    // These two are all that a frame can bring about.
    function hear({ source: sender, data }: MessageEvent<FromFrame | undefined>): void {
      if (sender === null || sender !== frame.current?.contentWindow) return;
      if (data?.kind === "ready") setLoads((count) => count + 1);
      if (data?.kind === "height")
        setHeight(Math.min(MAX_HEIGHT[slot], Math.max(MIN_HEIGHT, Number(data.pixels) || 0)));
    }
    addEventListener("message", hear);
    return () => removeEventListener("message", hear);
  }, [slot]);

  const state: PanelState = { phase, config, calls };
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
          Extension {id}: <Name text={title} />
        </span>
        {onHide && (
          <button type="button" class="button small quiet" onClick={onHide}>
            Hide
          </button>
        )}
      </header>
      <Problem error={source.error} />
      {script !== undefined && (
        <iframe ref={frame} title={`Panel of ${id}`} src="panel-frame" sandbox="allow-scripts" height={height} />
      )}
    </section>
  );
}
