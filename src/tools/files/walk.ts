import { existsSync } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { setImmediate } from "node:timers/promises";
import picomatch from "picomatch";
import { secretInContent } from "../../domain/credential-files.js";
import { LIMITS } from "../../domain/limits.js";
import { tryOrUndefined } from "../../os/files.js";
import { findCredentialLinks } from "../../policy/inspect/files.js";
import { createIgnoreMatcher, type IgnoreMatcher } from "../../workspace/ignore-rules.js";
import { STAGING_PREFIX } from "../../workspace/staging.js";
import { readWholeSync } from "./content.js";
import { explainFor, fault } from "./faults.js";
import { type FileScope, type Place, shownIn } from "./locate.js";
import { sandboxLimitsOf } from "./sandbox-limits.js";

/** How long a walk may keep the event loop, which also carries the heartbeats. */
const SLICE_MS = 10;

export interface FoundFile {
  hostPath: string;
  shown: string;
  isSymlink: boolean;
}

export function matcherOf(pattern: string): (path: string) => boolean {
  const names = pattern.split(/[/,]/);
  const stars = (name: string) => name.match(/\*+/g)?.length ?? 0;
  if (
    names.some((name) => stars(name) > LIMITS.files.wildcards) ||
    pattern.split("**").length > LIMITS.files.wildcards + 1
  ) {
    throw fault(`The pattern ${pattern} has too many wildcards; use a simpler one.`);
  }
  // Route directories such as `(shop)` are common, and picomatch would read them as groups.
  return picomatch(pattern.replace(/(?<!\\)[()|]/g, "\\$&"), { dot: true, noextglob: true });
}

/** One pass, in order of path, over the files below a place that git would not ignore and that policy lets be read. */
export class Walk {
  private readonly deadline = Date.now() + LIMITS.files.searchMs;
  private sliceEnd = Date.now() + SLICE_MS;
  private withheld = 0;
  private timedOut = false;
  private linkTo: ((path: string) => string | undefined) | undefined;

  constructor(
    private readonly scope: FileScope,
    private readonly place: Place,
    private readonly options: { wants: (pathBelow: string) => boolean; namesOnly: boolean; signal: AbortSignal },
  ) {}

  /** What the model must know to read the result rightly. */
  get notes(): (string | false)[] {
    return [
      this.withheld > 0 && `Policy keeps ${this.withheld} of the files out of this search.`,
      this.timedOut && `The search stopped after ${LIMITS.files.searchMs / 1000} seconds; give a narrower path.`,
    ];
  }

  /** Whether a file that the walk came upon turns out to hold a secret. One that the call names has been judged. */
  withholds({ hostPath }: FoundFile, content: Buffer): boolean {
    if (hostPath === this.place.hostPath) return false;
    this.linkTo ??= findCredentialLinks(this.place.root);
    const link = this.linkTo(hostPath);
    const isSecret =
      (link !== undefined && !this.scope.mayRead(link)) || secretInContent(hostPath, content) !== undefined;
    if (isSecret) this.withheld++;
    return isSecret;
  }

  async *files(): AsyncGenerator<FoundFile> {
    const { hostPath, path } = this.place;
    const shown = shownIn(this.place, path);
    // Policy has judged this very path, as the call's effect.
    if (!(await lstat(hostPath).catch(explainFor(shown))).isDirectory()) {
      yield { hostPath, shown, isSymlink: false };
      return;
    }
    const isIgnored = this.ignoreMatcher("");
    // Whoever names an ignored directory means to search it, so only the rules inside it apply.
    yield* this.below(path, path !== "" && isIgnored(`${path}/`) ? this.ignoreMatcher(`${path}/`) : isIgnored);
  }

  private async *below(dir: string, isIgnored: IgnoreMatcher): AsyncGenerator<FoundFile> {
    const { root, offLimits, area } = this.place;
    const entries = await readdir(join(root, dir), { withFileTypes: true }).catch(() => []);
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (Date.now() > this.sliceEnd) {
        await setImmediate();
        this.sliceEnd = Date.now() + SLICE_MS;
      }
      this.options.signal.throwIfAborted();
      this.timedOut ||= Date.now() > this.deadline;
      if (this.timedOut) return;
      const path = join(dir, entry.name);
      const hostPath = join(root, path);
      if (entry.name === ".git" || entry.name.startsWith(STAGING_PREFIX) || hostPath === offLimits) continue;
      if (sandboxLimitsOf(this.scope).hidden.includes(hostPath)) continue;
      if (entry.isDirectory()) {
        if (!isIgnored(`${path}/`)) yield* this.below(path, isIgnored);
      } else if (this.options.wants(relative(this.place.hostPath, hostPath)) && !isIgnored(path)) {
        if (area === "workspace" && !this.scope.mayRead(path, { namesOnly: this.options.namesOnly })) this.withheld++;
        else yield { hostPath, shown: shownIn(this.place, path), isSymlink: entry.isSymbolicLink() };
      }
    }
  }

  /** Uses the `.gitignore` files whose paths start with `prefix`. */
  private ignoreMatcher(prefix: string): IgnoreMatcher {
    return createIgnoreMatcher((path) => {
      const hostPath = join(this.place.root, path);
      if (!path.startsWith(prefix) || !existsSync(hostPath)) return undefined;
      return tryOrUndefined(() => readWholeSync(hostPath, path).toString());
    });
  }
}
