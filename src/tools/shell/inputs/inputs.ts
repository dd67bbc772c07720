import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { computeDigest } from "../../../domain/ids.js";
import { LIMITS } from "../../../domain/limits.js";
import { pathWithin } from "../../../domain/paths.js";
import { readFileStart } from "../../../os/files.js";

/** A larger file is known by its size and times, of which the change time cannot be set back. */
const MAX_HASHED_BYTES = 1024 * 1024;

/** The directory of the installed package that holds a path. */
export const packageAround = (path: string): string | undefined =>
  /^(.*\/node_modules\/(?:@[^/]+\/)?[^/.][^/]*)\//s.exec(path)?.[1];

/** Where a piece of shell source runs. */
export interface ScriptContext {
  cwd: string;
  searchPath: string[];
  depth: number;
  /** The command may well not get here, as with a Makefile's other targets. */
  speculative?: boolean;
}

const stamp = ({ size, mtimeMs, ctimeMs }: Stats): string => `${size} ${mtimeMs} ${ctimeMs}`;

/** What one command would run. Methods take absolute paths. */
export class Inputs {
  /** By path, relative to the workspace where it lies inside. */
  readonly files: Record<string, string> = {};
  readonly refs: Record<string, string> = {};
  /** One line for each ref that would be pushed. */
  readonly pushes: string[] = [];
  /** When each file last changed, by absolute path, with what to show in place of its content. */
  readonly changes = new Map<string, { atMs: number; summary?: string }>();
  /** Every absolute path at which a program or script was looked for, found or not. */
  readonly sought = new Set<string>();
  movesRefs = false;
  /** Why the rest could not be followed. */
  gap: string | undefined;
  private readonly visited = new Set<string>();

  constructor(private readonly workspaceDir: string) {}

  isInWorkspace(path: string): boolean {
    return pathWithin(this.workspaceDir, path) !== undefined;
  }

  shown(path: string): string {
    return pathWithin(this.workspaceDir, path) || path;
  }

  /** False for a step that was taken before. Lets the event loop move between steps. */
  async markVisited(step: unknown[]): Promise<boolean> {
    const key = JSON.stringify(step);
    if (this.visited.has(key)) return false;
    if (this.visited.add(key).size > LIMITS.approvals.followedPrograms)
      throw new Error(`it leads to over ${LIMITS.approvals.followedPrograms} programs and scripts`);
    await setImmediate();
    return true;
  }

  addFile(path: string): void {
    const stats = existsSync(path) && !this.files[this.shown(path)] && lstatSync(path);
    if (!stats) return;
    const content = stats.isSymbolicLink()
      ? readlinkSync(path)
      : (stats.size <= MAX_HASHED_BYTES && readFileStart(path, MAX_HASHED_BYTES)) || stamp(stats);
    this.files[this.shown(path)] = createHash("sha256").update(`${stats.mode} `).update(content).digest("hex");
    const summary = stats.isSymbolicLink() ? `A link to ${content}` : undefined;
    this.changes.set(path, { atMs: stats.ctimeMs, summary });
  }

  /** A program's file is often only a launcher for the rest of its package. The package's dependencies are left out. */
  async addPackageAround(program: string): Promise<void> {
    const root = packageAround(program);
    if (!root || !(await this.markVisited(["package", root]))) return;
    const stamps: string[] = [];
    const dirs = [root];
    for (const dir of dirs) {
      const room = LIMITS.approvals.packageFiles - stamps.length;
      for (const name of readdirSync(dir).sort().slice(0, room)) {
        const path = join(dir, name);
        const stats = lstatSync(path);
        stamps.push(stats.isDirectory() || path === program ? name : `${name} ${stamp(stats)}`);
        if (!stats.isDirectory()) this.changes.set(path, { atMs: stats.ctimeMs });
        else if (name !== "node_modules") dirs.push(path);
      }
    }
    this.files[this.shown(root)] = computeDigest(stamps);
  }
}
