import { access, constants, statfs } from "node:fs/promises";
import { dirname } from "node:path";
import { type Failure, systemErrorCode } from "../domain/errors.js";

// File systems begin to refuse writes a little before their counts reach zero.
const FEWEST_BYTES = 2 ** 20;
const FEWEST_INODES = 8;

/** Why the disk that holds `path`, or would hold it, takes no writes. It writes nothing. `contents` is as in "the store". */
export async function findDiskFault(path: string, contents: string): Promise<Failure | undefined> {
  const disk = `The disk that holds ${contents}`;
  try {
    const { blocks, bavail, bsize, files, ffree } = await statfs(path);
    // Some file systems count neither, and report totals of zero.
    if (blocks > 0 && bavail * bsize < FEWEST_BYTES) {
      return { code: "disk_full", message: `${disk} is full; free some space.` };
    }
    if (files > 0 && ffree < FEWEST_INODES) {
      return { code: "disk_full", message: `${disk} is full: it has no inodes left; delete some files.` };
    }
    await access(path, constants.W_OK);
  } catch (error) {
    const code = systemErrorCode(error);
    if (code === "ENOENT" && dirname(path) !== path) return findDiskFault(dirname(path), contents);
    if (code === "EROFS") return { code: "read_only", message: `${disk} is read-only; mount it for writing.` };
  }
  return undefined;
}
