import type { Failure } from "../domain/errors.js";
import { findDiskFault } from "../os/disk.js";

/** The first fault among the disks that every turn writes to. */
export async function findWorkerDiskFault(config: {
  home: string;
  workspaceRootDir: string;
}): Promise<Failure | undefined> {
  return (
    (await findDiskFault(config.home, "the worker's home")) ??
    (await findDiskFault(config.workspaceRootDir, "the worker's workspaces"))
  );
}
