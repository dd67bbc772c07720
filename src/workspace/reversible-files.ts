// The single changes of an undo, each of which can be taken back. A person may save a file between any two of them,
// so each looks at its file once more, in the same tick as it changes it.
import * as fs from "node:fs";
import { paced } from "../os/cancellation.js";
import { tryOrUndefined } from "../os/files.js";
import { DIRECTORY_OID, type Permissions } from "./import-files.js";
import { openLiveFiles } from "./live-files.js";
import { formatRawPath, parentDirectories, type RawPath, toHostPath } from "./raw-path.js";
import type { UndoStep } from "./undo.js";

/** Files have been touched since their content was checked. */
export class TouchedFilesError extends Error {
  constructor(readonly paths: string[]) {
    super("Files changed while they were being put back.");
  }
}

const look = (path: fs.PathLike): fs.Stats | undefined =>
  tryOrUndefined(() => fs.lstatSync(path), ["ENOENT", "ENOTDIR"]);

/** Without the change time, which our own renames move for every name of the file. */
const fingerprint = (stats: fs.Stats | undefined): string | undefined =>
  stats && `${stats.ino} ${stats.size} ${stats.mtimeMs}`;

export class ReversibleFiles {
  private readonly reversals: (() => void)[] = [];

  constructor(
    private readonly root: string,
    private readonly permissions: Permissions,
  ) {}

  remove({ change, checked }: UndoStep, aside: string): void {
    this.requireAsChecked(change.rawPath, checked);
    this.move(this.at(change.rawPath), aside);
  }

  /** The only copy never passes through the staging directory, which a later attempt would clear away. */
  async moveBack(path: RawPath, from: RawPath): Promise<void> {
    await this.makeRoom(path);
    this.requireAsChecked(path, undefined);
    this.move(this.at(from), this.at(path));
  }

  async restore({ change: { rawPath }, checked }: UndoStep, staged: string): Promise<void> {
    await this.makeRoom(rawPath);
    this.requireAsChecked(rawPath, checked);
    const [path, backup, ours] = [this.at(rawPath), `${staged}.old`, fingerprint(look(staged))];
    // The path is never without a file, so a crash leaves either version and a second attempt can go on.
    if (checked) backUp(path, backup, checked);
    fs.renameSync(staged, path);
    const wasThere = checked !== undefined;
    this.reversals.push(() => {
      if (fingerprint(look(path)) !== ours) return;
      if (wasThere) fs.renameSync(backup, path);
      else fs.unlinkSync(path);
    });
  }

  async removeEmptyParents(paths: readonly RawPath[]): Promise<void> {
    const parents = new Set<RawPath>();
    for await (const path of paced(paths)) for (const dir of parentDirectories(path)) parents.add(dir);
    const live = openLiveFiles(this.root);
    // Each was added after its own parent.
    for await (const dir of paced([...parents].reverse()))
      if (live.stat(dir)?.isDirectory())
        tryOrUndefined(() => this.removeDirectory(dir), ["ENOTEMPTY", "EEXIST", "EBUSY", "EACCES"]);
  }

  /** Leaves alone whatever someone has saved meanwhile. */
  async revert(): Promise<void> {
    for await (const reversal of paced(this.reversals.splice(0).reverse()))
      tryOrUndefined(reversal, ["EEXIST", "ENOTEMPTY", "ENOENT", "ENOTDIR"]);
  }

  private at(path: RawPath): Buffer {
    return toHostPath(this.root, path);
  }

  private requireAsChecked(path: RawPath, checked: fs.Stats | undefined): void {
    if (fingerprint(look(this.at(path))) !== fingerprint(checked)) throw new TouchedFilesError([formatRawPath(path)]);
  }

  private move(from: fs.PathLike, to: fs.PathLike): void {
    fs.renameSync(from, to);
    this.reversals.push(() => look(from) || fs.renameSync(to, from));
  }

  private async makeRoom(path: RawPath): Promise<void> {
    for (const parent of parentDirectories(path).filter((dir) => !fs.existsSync(this.at(dir)))) {
      fs.mkdirSync(this.at(parent), (this.permissions({ path: parent, oid: DIRECTORY_OID }) ?? 0o777) | 0o700);
      this.reversals.push(() => fs.rmdirSync(this.at(parent)));
    }
    if (look(this.at(path))?.isDirectory())
      for await (const dir of paced(this.listDeepestFirst(path))) this.removeDirectory(dir);
  }

  /** Fails on anything but directories. */
  private *listDeepestFirst(dir: RawPath): Generator<RawPath> {
    for (const name of fs.readdirSync(this.at(dir), "latin1")) yield* this.listDeepestFirst(`${dir}/${name}`);
    yield dir;
  }

  private removeDirectory(path: RawPath): void {
    const { mode } = fs.lstatSync(this.at(path));
    fs.rmdirSync(this.at(path));
    this.reversals.push(() => fs.mkdirSync(this.at(path), mode));
  }
}

function backUp(path: Buffer, backup: string, stats: fs.Stats): void {
  if (stats.isSymbolicLink()) {
    fs.symlinkSync(fs.readlinkSync(path, "buffer"), backup);
    return;
  }
  try {
    fs.linkSync(path, backup);
  } catch {
    // Not every file system has hard links.
    fs.copyFileSync(path, backup);
  }
}
