// A panel says what to show and never how. With no controls, attributes or styles, it cannot look like a decision.

import { LIMITS } from "../../../domain/limits.js";
import { visibleProse } from "../../../domain/visible.js";

const ELEMENTS = new Set("div p ul ol li table tr th td strong em code pre details summary".split(" "));
const TONES = new Set(["good", "warn", "bad"]);

function elementOf(tag: unknown): HTMLElement {
  if (tag === "h") return document.createElement("h3");
  if (typeof tag === "string" && ELEMENTS.has(tag)) return document.createElement(tag);
  if (typeof tag === "string" && TONES.has(tag))
    return Object.assign(document.createElement("span"), { className: tag });
  throw new Error(`${JSON.stringify(tag)} is not a tag that a panel can use`);
}

export function draw(tree: unknown): Node {
  let nodes = 0;
  function nodeOf(value: unknown, depth: number): Node {
    if (++nodes > LIMITS.extensions.panelNodes || depth > LIMITS.extensions.panelDepth)
      throw new Error("it draws too much");
    if (value === null || value === undefined || value === false) return document.createTextNode("");
    if (typeof value !== "object") return document.createTextNode(visibleProse(String(value)));
    if (!Array.isArray(value)) throw new Error("a node must be text, or a list that starts with a tag");
    const [tag, ...children] = value;
    if (tag === "progress")
      return Object.assign(document.createElement("progress"), { value: Number(children[0]) || 0 });
    // A list of nodes, as `map` returns.
    const isList = value.length === 0 || Array.isArray(tag);
    const node = isList ? document.createDocumentFragment() : elementOf(tag);
    for (const child of isList ? value : children) node.append(nodeOf(child, depth + 1));
    return node;
  }
  return nodeOf(tree, 0);
}
