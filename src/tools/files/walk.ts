// The walk over the workspace that glob and grep share.
import { existsSync } from "node:fs";
import { lstat, readdir, realpath, stat } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { setImmediate } from "node:timers/promises";
import { secretInContent } from "../../domain/credentials.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin, pathWithin } from "../../domain/paths.js";
import { tryOrUndefined } from "../../os/files.js";
import { findCredentialLinks } from "../../policy/inspect/files.js";
import { createIgnoreMatcher, type IgnoreMatcher } from "../../workspace/ignore-rules.js";
import { STAGING_PREFIX } from "../../workspace/live-files.js";
import { readRegularFileSync } from "./content.js";
import { explainSystemError } from "./errors.js";
import { type FileLocation, type FileScope, formatPath, loadSandboxLimits } from "./locate.js";

/** How long a walk may keep the event loop, which also carries the heartbeats. */
const SLICE_MS = 10;

export interface ReadContext {
  scope: FileScope;
  location: FileLocation;
  signal: AbortSignal;
}

interface WalkOptions {
  wants(pathBelow: string): boolean;
  /** The directory, below the start, that holds all that is wanted. */
  base?: string;
  /** Otherwise the files will be read, and each is found once, however many names it has. */
  namesOnly: boolean;
}

interface FoundFile {
  /** With links resolved. */
  hostPath: string;
  shown: string;
}

/** Both paths are relative to the area. They differ at and below a link. */
interface Place {
  path: string;
  real: string;
}

/**
 * One pass, in order of path, over the files below a path that git would not ignore and that policy lets be read.
 * It follows the links that stay in the area, and applies each rule to both a file's names.
 */
export class FileWalk {
  private readonly deadline = Date.now() + LIMITS.files.searchMs;
  private sliceEnd = Date.now() + SLICE_MS;
  private withheld = 0;
  private timedOut = false;
  private linkTo: ((path: string) => string | undefined) | undefined;
  private isIgnored = this.ignoreMatcher("");
  /** How often each link has been entered. Links among directories can multiply the ways to one. */
  private readonly entered = new Map<string, number>();
  private readonly foundByLink = new Set<string>();

  constructor(
    private readonly context: ReadContext,
    private readonly options: WalkOptions,
  ) {}

  /** What the model must know to read the result rightly. */
  get notes(): (string | false)[] {
    return [
      this.withheld > 0 && `Policy keeps ${this.withheld} of the files out of this search.`,
      this.timedOut && `The search stopped after ${LIMITS.files.searchMs / 1000} seconds; give a narrower path.`,
    ];
  }

  /** Whether a file that the walk found holds a secret. Policy has already evaluated one that the call names. */
  withholds(hostPath: string, content: Buffer): boolean {
    const { scope, location } = this.context;
    if (hostPath === location.hostPath) return false;
    this.linkTo ??= findCredentialLinks(location.root);
    const link = this.linkTo(hostPath);
    const isSecret = (link !== undefined && !scope.mayRead(link)) || secretInContent(hostPath, content) !== undefined;
    if (isSecret) this.withheld++;
    return isSecret;
  }

  /** Lets other work run, and tells whether there is time left. */
  async mayGoOn(): Promise<boolean> {
    if (Date.now() > this.sliceEnd) {
      await setImmediate();
      this.sliceEnd = Date.now() + SLICE_MS;
    }
    this.context.signal.throwIfAborted();
    this.timedOut ||= Date.now() > this.deadline;
    return !this.timedOut;
  }

  async *files(): AsyncGenerator<FoundFile> {
    const { hostPath, path } = this.context.location;
    const shown = formatPath(this.context.location, path);
    // Policy has evaluated this very path, as the call's effect.
    if (!(await lstat(hostPath).catch(explainSystemError(shown))).isDirectory()) {
      yield { hostPath, shown };
      return;
    }
    // Whoever names an ignored directory means to search it, so only the rules inside it apply.
    if (path !== "" && this.isIgnored(`${path}/`)) this.isIgnored = this.ignoreMatcher(`${path}/`);
    yield* this.below({ path, real: path }, []);
  }

  /** `above` has the real directories that the walk is in. */
  private async *below(dir: Place, above: string[]): AsyncGenerator<FoundFile> {
    const { location } = this.context;
    const chain = [...above, dir.real];
    const entries = await readdir(join(location.root, dir.real), { withFileTypes: true }).catch(() => []);
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (!(await this.mayGoOn())) return;
      const [path, own] = [join(dir.path, entry.name), join(dir.real, entry.name)];
      if (this.isOffLimits(own)) continue;
      const target = entry.isSymbolicLink() ? await this.follow(own) : { real: own, isDirectory: entry.isDirectory() };
      if (target?.isDirectory) {
        const place = { path, real: target.real };
        if (this.mayEnter(place, own, chain)) yield* this.below(place, chain);
      } else if (this.options.wants(relative(location.path, path)) && !this.isIgnored(own)) {
        // A link that is not followed still has a name.
        const real = this.options.namesOnly ? (target?.real ?? own) : target?.real;
        if (real === undefined || !this.accepts({ path, real })) continue;
        yield { hostPath: join(location.root, real), shown: formatPath(location, path) };
      }
    }
  }

  private isOffLimits(real: string): boolean {
    const { scope, location } = this.context;
    const hostPath = join(location.root, real);
    const name = basename(real);
    if (name === ".git" || name.startsWith(STAGING_PREFIX) || hostPath === location.innerHome) return true;
    return loadSandboxLimits(scope).hidden.includes(hostPath);
  }

  /** Undefined for a link that is broken, or leads where the walk may not go. */
  private async follow(link: string): Promise<{ real: string; isDirectory: boolean } | undefined> {
    const { root } = this.context.location;
    const hostPath = await realpath(join(root, link)).catch(() => undefined);
    const real = hostPath && pathWithin(root, hostPath);
    const stats = hostPath && real !== undefined && (await stat(hostPath).catch(() => undefined));
    if (!stats || real === undefined) return undefined;
    const isOffLimits = real.split("/").some((_, at, parts) => this.isOffLimits(parts.slice(0, at + 1).join("/")));
    return isOffLimits ? undefined : { real, isDirectory: stats.isDirectory() };
  }

  private mayEnter({ path, real }: Place, own: string, chain: string[]): boolean {
    const base = join("/", this.context.location.path, this.options.base ?? "");
    const isNamed = isWithin(`/${path}`, base);
    if (!isNamed && !isWithin(base, `/${path}`)) return false;
    if (this.isIgnored(`${own}/`)) return false;
    if (real === own || isNamed) return true;
    if (chain.some((dir) => isWithin(`/${real}`, `/${dir}`)) || this.isIgnored(`${real}/`)) return false;
    this.entered.set(own, (this.entered.get(own) ?? 0) + 1);
    return (this.entered.get(own) ?? 0) <= LIMITS.files.links;
  }

  private accepts({ path, real }: Place): boolean {
    const { scope, location } = this.context;
    const { namesOnly, wants } = this.options;
    if (path !== real && !namesOnly) {
      const inSearch = pathWithin(`/${location.path}`, `/${real}`);
      if (this.isIgnored(real) || (inSearch && wants(inSearch)) || this.foundByLink.has(real)) return false;
      this.foundByLink.add(real);
    }
    const mayRead = (each: string): boolean => scope.mayRead(formatPath(location, each), { namesOnly });
    if (location.area === "mount" || (mayRead(path) && (path === real || mayRead(real)))) return true;
    this.withheld++;
    return false;
  }

  /** Uses the `.gitignore` files whose paths start with `prefix`. */
  private ignoreMatcher(prefix: string): IgnoreMatcher {
    return createIgnoreMatcher((path) => {
      const hostPath = join(this.context.location.root, path);
      if (!path.startsWith(prefix) || !existsSync(hostPath)) return undefined;
      return tryOrUndefined(() => readRegularFileSync(hostPath, path).toString());
    });
  }
}
