import type { RawPath } from "../../workspace/raw-path.js";

/** What the file tools need in order to lose nothing. Paths are workspace-relative, with symlinks resolved. */
export interface FileHistory {
  /** The version that the model last read or wrote, in any turn of the session. */
  seenVersion(path: string): Promise<string | undefined>;
  noteSeen(path: string, version: string): void;
  /** Saves what is at the path, and puts the path into the session's snapshots even if it is ignored. */
  beforeWrite(path: string, content: Buffer): Promise<void>;
  /** Saves these files, which are at or below the path. */
  beforeDelete(path: string, files: readonly RawPath[]): Promise<void>;
}
