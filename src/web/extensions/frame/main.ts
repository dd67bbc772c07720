// Runs in the sandboxed frame. A panel's own code runs one step further in, in a worker: it has no document, so it
// cannot navigate, style or listen for keys, and a loop in it holds nothing up.

import type { Panel } from "../../../api/extensions.js";
import type { Phase } from "../../../domain/execution.js";
import { LIMITS } from "../../../domain/limits.js";
import { visibleProse } from "../../../domain/visible.js";

// All that the page and a panel's frame say to each other.
export type ToFrame = {
  script: string;
  state: Pick<Panel, "config" | "calls"> & { phase: Phase };
  colorScheme: string;
};
export type FromFrame = { kind: "ready" } | { kind: "height"; pixels: number };

const { panelChars, panelDepth, panelDrawMs, panelNodes } = LIMITS.extensions;

const PRELUDE = `const holdfast = { render(view) { onmessage = async ({ data }) => {
  try { postMessage(JSON.stringify({ tree: await view(data) })); }
  catch (error) { postMessage(JSON.stringify({ error: String(error) })); }
}; } }; onmessage = () => { throw new Error("it never calls holdfast.render"); };\n`;

// A panel says what to show and never how. With no controls, attributes or styles, it cannot look like a decision.
const ELEMENTS = new Set("div p ul ol li table tr th td strong em code pre details summary".split(" "));
const TONES = new Set(["good", "warn", "bad"]);

const postToPage = (message: FromFrame): void => parent.postMessage(message, location.origin);

/** Each drawing has a worker of its own, which ends with it. */
async function runPanelScript({ script, state }: ToFrame): Promise<unknown> {
  const url = URL.createObjectURL(new Blob([PRELUDE, script], { type: "text/javascript" }));
  const worker = new Worker(url);
  try {
    const reply = await new Promise<unknown>((resolve, reject) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = (event) => {
        event.preventDefault();
        reject(new Error(event.message));
      };
      setTimeout(() => reject(new Error(`it drew nothing in ${panelDrawMs / 1000} s`)), panelDrawMs);
      worker.postMessage(state);
    });
    if (typeof reply !== "string" || reply.length > panelChars) throw new Error("it draws too much");
    const { tree, error } = JSON.parse(reply);
    if (error !== undefined) throw new Error(String(error));
    return tree;
  } finally {
    worker.terminate();
    URL.revokeObjectURL(url);
  }
}

function draw(tree: unknown): Node {
  let nodes = 0;
  function toNode(value: unknown, depth: number): Node {
    if (++nodes > panelNodes || depth > panelDepth) throw new Error("it draws too much");
    if (value === null || value === undefined || value === false) return document.createTextNode("");
    if (typeof value !== "object") return document.createTextNode(visibleProse(String(value)));
    if (!Array.isArray(value)) throw new Error("a node must be text, or a list that starts with a tag");
    const [tag, ...children] = value;
    if (tag === "progress")
      return Object.assign(document.createElement("progress"), { value: Number(children[0]) || 0 });
    // A list of nodes, as `map` returns.
    const isList = value.length === 0 || Array.isArray(tag);
    const node = isList ? document.createDocumentFragment() : createElement(tag);
    for (const child of isList ? value : children) node.append(toNode(child, depth + 1));
    return node;
  }
  return toNode(tree, 0);
}

function createElement(tag: unknown): HTMLElement {
  if (tag === "h") return document.createElement("h3");
  if (typeof tag === "string" && ELEMENTS.has(tag)) return document.createElement(tag);
  if (typeof tag === "string" && TONES.has(tag))
    return Object.assign(document.createElement("span"), { className: tag });
  throw new Error(`${JSON.stringify(tag)} is not a tag that a panel can use`);
}

const drawError = (error: unknown): Node =>
  draw(["bad", `This panel failed: ${(error instanceof Error ? error.message : String(error)).slice(0, 300)}`]);

let next: ToFrame | undefined;
let drawing = Promise.resolve();

async function drawLatest(): Promise<void> {
  const wanted = next;
  next = undefined;
  if (!wanted) return;
  document.documentElement.style.colorScheme = wanted.colorScheme;
  document.body.replaceChildren(await runPanelScript(wanted).then(draw).catch(drawError));
}

addEventListener("message", ({ source, data }: MessageEvent<ToFrame>) => {
  if (source !== parent) return;
  next = data;
  drawing = drawing.then(drawLatest);
});

new ResizeObserver(() => postToPage({ kind: "height", pixels: document.body.offsetHeight })).observe(document.body);
postToPage({ kind: "ready" });
