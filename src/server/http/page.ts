import { createHash } from "node:crypto";
import { readdir, readFile, stat } from "node:fs/promises";
import { join, sep } from "node:path";
import type { Handler } from "hono";
import { getMimeType } from "hono/utils/mime";
import { distPath } from "../../config/dist.js";
import { ignoreMissing } from "../../os/files.js";

/** Reads the page's files once, keyed by their address. A request's path never reaches the file system. */
export async function loadPage(directory: string): Promise<Map<string, Handler>> {
  const names = (await readdir(directory, { recursive: true }).catch(ignoreMissing)) ?? [];
  const files = new Map<string, Handler>();
  for (const name of names) {
    if (!(await stat(join(directory, name))).isFile()) continue;
    const bytes = new Uint8Array(await readFile(join(directory, name)));
    const headers = { "cache-control": "no-cache", "content-type": getMimeType(name) ?? "application/octet-stream" };
    const serve: Handler = (c) => c.body(bytes, 200, headers);
    files.set(`/${name.split(sep).join("/")}`, serve);
    if (name === "index.html") files.set("/", serve);
  }
  return files;
}

export const PANEL_FRAME_PATH = "/panel-frame";

const toHashSource = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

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
    `script-src ${toHashSource(script)}`,
    `style-src ${toHashSource(style)}`,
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
