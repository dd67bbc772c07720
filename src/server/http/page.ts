import { createHash } from "node:crypto";
import { readdir, readFile, stat } from "node:fs/promises";
import { join, sep } from "node:path";
import type { Handler } from "hono";
import { getMimeType } from "hono/utils/mime";
import { systemErrorCode } from "../../domain/errors.js";

/** Reads the page's files once, keyed by their address. A request's path never reaches the file system. */
export async function loadPage(directory: string): Promise<Map<string, Handler>> {
  const names = await readdir(directory, { recursive: true }).catch((error: unknown) => {
    if (systemErrorCode(error) !== "ENOENT") throw error;
    return [];
  });
  const files = new Map<string, Handler>();
  for (const name of names) {
    if (!(await stat(join(directory, name))).isFile()) continue;
    const bytes = new Uint8Array(await readFile(join(directory, name)));
    const etag = `"${createHash("sha256").update(bytes).digest("base64url")}"`;
    const headers = {
      etag,
      "cache-control": "no-cache",
      "content-type": getMimeType(name) ?? "application/octet-stream",
    };
    const serve: Handler = (c) =>
      c.req.header("if-none-match")?.includes(etag) ? c.body(null, 304, headers) : c.body(bytes, 200, headers);
    files.set(`/${name.split(sep).join("/")}`, serve);
    if (name === "index.html") files.set("/", serve);
  }
  return files;
}
