import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { Handler } from "hono";
import { distPath } from "../../config/dist.js";

export const PANEL_FRAME_PATH = "/panel-frame";

const sourceOf = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

/**
 * The document in which a panel is drawn. All of it is inline, so that its policy need allow no address at all.
 * The panel's worker inherits that policy.
 */
export const servePanelFrame: Handler = async (c) => {
  const read = (ending: string) => readFile(distPath(`web/panel-frame.${ending}`), "utf8");
  const [script, style] = await Promise.all([read("js"), read("css")]);
  const policy = [
    "sandbox allow-scripts",
    "default-src 'none'",
    `script-src ${sourceOf(script)}`,
    `style-src ${sourceOf(style)}`,
    "worker-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'self'",
  ];
  const head = `<!doctype html><html lang="en"><title>Panel</title><style>${style}</style>`;
  return c.html(`${head}<body><script type="module">${script}</script>`, 200, {
    "content-security-policy": policy.join("; "),
    "x-content-type-options": "nosniff",
  });
};
