import { realpath } from "node:fs/promises";
import { pathWithin } from "../domain/containment.js";
import { ignoreMissing as unlessMissing } from "../os/files.js";
import type { Reader } from "./store.js";

/** Outside the home, a user can name a managed workspace as their own directory. It is then never deleted. */
export async function isWorkedInPlace({ db }: Reader, path: string): Promise<boolean> {
  const dir = (await realpath(path).catch(unlessMissing)) ?? path;
  const sessions = await db
    .selectFrom("sessions")
    .select("workspace")
    .where((row) => row(row.cast<string>("workspace", "text"), "like", `%${dir.split("/").at(-1)}%`))
    .execute();
  return sessions.some(
    ({ workspace }) => workspace.kind === "directory" && pathWithin(dir, workspace.path) !== undefined,
  );
}
