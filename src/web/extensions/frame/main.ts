// Runs in the sandboxed frame. A panel's own code runs one step further in, in a worker: it has no document, so it
// cannot navigate, style or listen for keys, and a loop in it holds nothing up.

import { LIMITS } from "../../../domain/limits.js";
import type { FromFrame, ToFrame } from "../bridge.js";
import { draw } from "./draw.js";

const PRELUDE = `const holdfast = { render(view) { onmessage = async ({ data }) => {
  try { postMessage(JSON.stringify({ tree: await view(data) })); }
  catch (error) { postMessage(JSON.stringify({ error: String(error) })); }
}; } }; onmessage = () => { throw new Error("it never calls holdfast.render"); };\n`;

const tell = (message: FromFrame): void => parent.postMessage(message, location.origin);

/** Each drawing has a worker of its own, which ends with it. */
async function treeOf({ script, state }: ToFrame): Promise<unknown> {
  const url = URL.createObjectURL(new Blob([PRELUDE, script], { type: "text/javascript" }));
  const worker = new Worker(url);
  try {
    const reply = await new Promise<unknown>((resolve, reject) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = (event) => {
        event.preventDefault();
        reject(new Error(event.message));
      };
      setTimeout(
        () => reject(new Error(`it drew nothing in ${LIMITS.extensions.panelDrawMs / 1000} s`)),
        LIMITS.extensions.panelDrawMs,
      );
      worker.postMessage(state);
    });
    if (typeof reply !== "string" || reply.length > LIMITS.extensions.panelChars) throw new Error("it draws too much");
    const { tree, error } = JSON.parse(reply);
    if (error !== undefined) throw new Error(String(error));
    return tree;
  } finally {
    worker.terminate();
    URL.revokeObjectURL(url);
  }
}

const failureOf = (error: unknown): Node =>
  draw(["bad", `This panel failed: ${(error instanceof Error ? error.message : String(error)).slice(0, 300)}`]);

let next: ToFrame | undefined;
let drawing = Promise.resolve();

async function drawLatest(): Promise<void> {
  const wanted = next;
  next = undefined;
  if (!wanted) return;
  document.documentElement.style.colorScheme = wanted.colorScheme;
  document.body.replaceChildren(await treeOf(wanted).then(draw).catch(failureOf));
}

addEventListener("message", ({ source, data }: MessageEvent<ToFrame>) => {
  if (source !== parent) return;
  next = data;
  drawing = drawing.then(drawLatest);
});
new ResizeObserver(() => tell({ kind: "height", pixels: document.body.offsetHeight })).observe(document.body);
tell({ kind: "ready" });
