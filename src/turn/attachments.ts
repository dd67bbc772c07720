import { mkdir, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { FILES_MOUNT } from "../config/home.js";
import type { ExecutionInput } from "../domain/records.js";
import type { TurnAttachment } from "../harness/port.js";

/** Puts the execution's attachments where the agent can read them, outside the workspace. */
export async function placeAttachments(
  filesDir: string,
  { executionId, attachments }: ExecutionInput,
): Promise<TurnAttachment[]> {
  if (attachments.length === 0) return [];
  const folder = posix.join("attachments", executionId);
  await mkdir(join(filesDir, folder), { recursive: true, mode: 0o700 });
  return Promise.all(
    attachments.map(async ({ name, media_type, base64 }) => {
      const hostPath = join(filesDir, folder, name);
      await writeFile(hostPath, base64, "base64");
      return { name, mediaType: media_type, hostPath, toolPath: posix.join(FILES_MOUNT, folder, name) };
    }),
  );
}
