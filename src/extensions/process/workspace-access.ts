// An extension reaches the workspace only through here, with the rights that the file tools have unasked.
import { constants } from "node:fs";
import { lstat, mkdir, open, readdir } from "node:fs/promises";
import { dirname, posix } from "node:path";
import type { Rights } from "../../api/extension-manifest.js";
import type { Effect } from "../../domain/effect.js";
import { LIMITS } from "../../domain/limits.js";
import { formatBytes } from "../../domain/text.js";
import type { Policy } from "../../policy/policy.js";
import { decodeTextFile, readRegularFile } from "../../tools/files/content.js";
import { explainSystemError, toolError } from "../../tools/files/errors.js";
import { locate, locateWritable, toReadEffect } from "../../tools/files/locate.js";
import type { ToolScope } from "../../tools/tool.js";
import type { WorkspaceRequest } from "./protocol.js";

const { O_WRONLY, O_CREAT, O_NOFOLLOW, O_NONBLOCK } = constants;

interface AccessScope extends ToolScope {
  policy: Policy;
  right: Rights["workspace"];
  /** Rejects if another worker has taken the turn over. */
  checkLease(): Promise<void>;
}

export async function serveWorkspace(scope: AccessScope, request: WorkspaceRequest): Promise<unknown> {
  const needed = request.method === "write" ? "write" : "read";
  if (scope.right !== "write" && scope.right !== needed)
    throw toolError(`This needs "rights": {"workspace": "${needed}"} in the manifest; a health check has no rights.`);
  const served = request.method === "write" ? write(scope, request.path, request.text) : read(scope, request);
  return served.catch(explainSystemError(request.path));
}

async function read(scope: AccessScope, { method, path }: WorkspaceRequest): Promise<string | string[]> {
  const place = await locate(scope, path);
  checkAllowed(scope, toReadEffect(place));
  if (method === "list") {
    const entries = await readdir(place.hostPath, { withFileTypes: true });
    const shown = entries.filter(({ name }) => scope.mayRead(posix.join(place.path, name)));
    return shown.map((entry) => (entry.isDirectory() ? `${entry.name}/` : entry.name)).sort();
  }
  const decoded = decodeTextFile(await readRegularFile(place.hostPath, path));
  if (!decoded) throw toolError(`${path} is not a text file.`);
  return decoded.text;
}

async function write(scope: AccessScope, given: string, text: string): Promise<void> {
  const { path, hostPath } = await locateWritable(scope, given);
  checkAllowed(scope, { kind: "write", path });
  await scope.checkLease();
  const existing = await lstat(hostPath).catch(() => undefined);
  if ((existing?.size ?? 0) > LIMITS.files.fileBytes)
    throw toolError(`${given} is over the ${formatBytes(LIMITS.files.fileBytes)} limit.`);
  await scope.history.beforeWrite(path, Buffer.from(text));
  await mkdir(dirname(hostPath), { recursive: true });
  const file = await open(hostPath, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
  try {
    const stats = await file.stat();
    // Writing in place would change the file under its other names too, which policy has not judged.
    if (!stats.isFile() || stats.nlink > 1) throw toolError(`${given} is not a regular file with one name.`);
    await file.truncate();
    await file.writeFile(text);
  } finally {
    await file.close();
  }
}

function checkAllowed({ policy }: AccessScope, effect: Effect): void {
  const { kind, explanation } = policy.evaluate(effect);
  if (kind !== "allow") throw toolError(`An extension can touch only what the agent may unasked. ${explanation}`);
}
