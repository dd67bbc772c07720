import { existsSync, realpathSync, statSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { SandboxDefinition } from "../../domain/agent-definition.js";
import type { Environment } from "../../domain/environment.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin, withAncestors } from "../../domain/paths.js";
import { tryOrUndefined } from "../../os/files.js";

export const GIT_CONFIGURATION = ["hooks", "config", "config.worktree", "commondir", "modules"];

export interface SandboxScope {
  home: string;
  sessionId: string;
  /** Absolute, with symlinks resolved. */
  workspaceDir: string;
  definition: SandboxDefinition;
  /** Workspace-relative paths that stay read-only, beyond the usual ones. */
  protectedPaths: readonly string[];
  /** Everything in the sandbox is killed when the process that started it ends. */
  diesWithParent?: boolean;
}

export interface ResolvedPath {
  /** With symlinks resolved. */
  path: string;
  kind: "directory" | "file" | "missing";
}

/** The file `source`, shown read-only in place of the file at `path`. Both are absolute, with symlinks resolved. */
export interface StandIn {
  path: string;
  source: string;
}

/** What was found in the workspace for one command. */
export interface Findings {
  standIns?: StandIn[];
  hiddenDirs?: string[];
  /** Workspace-relative. Their hooks and configuration are read-only. */
  gitDirs?: string[];
  /** What approved background commands run. It is read-only. */
  inUse?: string[];
}

/** What a sandbox shows. Everything that it does not name can be read and not written. */
export interface Layout {
  workspaceDir: string;
  tempDir: string;
  hasNetwork: boolean;
  diesWithParent?: boolean;
  /** None lies within another, but the workspace may lie within one. */
  hiddenOutside: ResolvedPath[];
  hiddenInside: ResolvedPath[];
  standIns: StandIn[];
  /** In the workspace. */
  readOnly: ResolvedPath[];
  /** Workspace directories above a hidden or read-only place. Renaming one would carry the place out of its rule. */
  pinned: string[];
}

export function computeLayout(
  scope: SandboxScope,
  tempDir: string,
  environment: Environment,
  { standIns = [], gitDirs = [], hiddenDirs = [], inUse = [] }: Findings = {},
): Layout {
  const { workspaceDir, definition } = scope;
  const locate = createPathResolver(workspaceDir, environment);
  const isInside = ({ path }: ResolvedPath): boolean => isWithin(workspaceDir, path);

  const named = (definition.hidden ?? [])
    .map(locate)
    .filter((place) => !standIns.some(({ path }) => path === place.path));
  const unnamed = [scope.home, ...listPrivatePaths(environment), ...hiddenDirs.map((dir) => join(workspaceDir, dir))];
  const hidden = [...unnamed.map(locate), ...named];
  const hiddenInside = outermost(hidden.filter(isInside));
  const hiddenOutside = outermost(hidden.filter((place) => !isInside(place)));
  const shownStandIns = standIns.filter(({ path }) =>
    (isWithin(workspaceDir, path) ? hiddenInside : [...hiddenOutside, resolvePath("/tmp")]).every(
      (place) => !isWithin(place.path, path),
    ),
  );
  // In a linked worktree, `.git` is a file that names the repository.
  const gitPaths = locate(".git").kind === "file" ? [".git"] : [".git/modules", ".git/worktrees"];
  const inOtherRepositories = gitDirs
    .filter((dir) => dir !== ".git")
    .slice(0, LIMITS.sandbox.repositories)
    .map((dir) => join(workspaceDir, dir))
    .flatMap((dir) => (locate(dir).kind === "file" ? dir : GIT_CONFIGURATION.map((name) => join(dir, name))));
  const readOnly = outermost(
    [...scope.protectedPaths, ...gitPaths, ...inOtherRepositories, ...inUse, ...(definition.read_only ?? [])]
      .map(locate)
      .filter(isInside),
  ).filter(({ path }) => !hiddenInside.some((place) => isWithin(place.path, path)));

  const pinned = [...hiddenInside, ...readOnly, ...shownStandIns]
    .flatMap(({ path }) => withAncestors(dirname(path)))
    .filter((above) => above !== workspaceDir && isWithin(workspaceDir, above) && existsSync(above));
  return {
    workspaceDir,
    tempDir,
    hasNetwork: definition.network ?? false,
    diesWithParent: scope.diesWithParent,
    hiddenOutside,
    hiddenInside,
    standIns: shownStandIns,
    readOnly,
    pinned: [...new Set(pinned)].sort(),
  };
}

export function resolvePath(path: string): ResolvedPath {
  try {
    const real = realpathSync.native(path);
    return { path: real, kind: statSync(real).isDirectory() ? "directory" : "file" };
  } catch {
    return { path, kind: "missing" };
  }
}

export const hasNoLink = (path: string): boolean => resolvePath(path).path === path;

/** Reads a path as a definition gives it: absolute, under `~/`, or relative to the workspace. */
export function createPathResolver(workspaceDir: string, environment: Environment): (path: string) => ResolvedPath {
  const userHome = environment.HOME ?? accountHome() ?? "/";
  return (path) => resolvePath(/^~(\/|$)/.test(path) ? join(userHome, path.slice(1)) : resolve(workspaceDir, path));
}

function outermost(places: readonly ResolvedPath[]): ResolvedPath[] {
  const kept: ResolvedPath[] = [];
  for (const place of places.toSorted((a, b) => a.path.length - b.path.length)) {
    if (!kept.some(({ path }) => isWithin(path, place.path))) kept.push(place);
  }
  return kept;
}

const PRIVATE_IN_USER_HOME = [
  ".holdfast",
  // Keys and password stores
  ".ssh .gnupg .password-store .pki .1password .local/share/keyrings .config/op .config/sops Library/Keychains",
  // Clouds and clusters
  ".aws .azure .oci .kube .docker .colima .orbstack .config/gcloud .config/containers .config/doctl .config/rclone",
  ".terraform.d .terraformrc .pulumi/credentials.json .vault-token .s3cfg .boto .fly .config/temporalio",
  // Source hosts, registries and databases
  ".netrc .git-credentials .config/git/credentials .config/gh .config/glab-cli .config/hub .npmrc .yarnrc.yml .pypirc",
  ".cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties",
  ".cache/huggingface/token .pgpass .my.cnf",
  // Other agents
  ".claude .claude.json .codex .cursor .gemini .config/github-copilot .local/share/opencode",
  // People export keys in these
  ".env .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .config/fish .bash_history .zsh_history",
  // Browsers
  ".mozilla .config/google-chrome .config/chromium Library/Cookies",
]
  .flatMap((line) => line.split(" "))
  .concat("Library/Application Support/Google", "Library/Application Support/Firefox");

/** Where services listen. A read-only mount does not stop a connection to a socket. */
const PRIVATE_ON_LINUX = [
  "/run",
  "/var/run",
  "/var/tmp",
  "/var/snap",
  "/var/lib/lxd",
  "/var/lib/incus",
  "/mnt/wsl",
  "/mnt/wslg",
];

/** The usual places of credentials, and of sockets that would act for a command. */
export function listPrivatePaths(environment: Environment): string[] {
  const userHomes = [environment.HOME, accountHome()].flatMap((directory) => directory || []);
  const { XDG_CONFIG_HOME: configHome } = environment;
  return [
    ...PRIVATE_IN_USER_HOME.flatMap((name) =>
      configHome && name.startsWith(".config/") ? join(configHome, name.slice(".config/".length)) : [],
    ),
    ...userHomes.flatMap((directory) => PRIVATE_IN_USER_HOME.map((name) => join(directory, name))),
    ...(process.platform === "linux" ? PRIVATE_ON_LINUX : []),
    ...[environment.SSH_AUTH_SOCK, environment.XDG_RUNTIME_DIR].flatMap((path) => path || []),
  ];
}

/** A container's user may have no account. */
const accountHome = (): string | undefined => tryOrUndefined(() => userInfo().homedir);
