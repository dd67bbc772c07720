import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "../../domain/paths.js";
import { shellQuote } from "../../domain/text.js";
import type { Connection } from "../network/files.js";
import { enterOptions } from "../network/namespaces.js";
import { hasNoLink, type Layout, type ResolvedPath, resolvePath } from "./layout.js";

/** Parts of the hidden runtime directories that programs need: NixOS's system, and name lookup. */
const ALWAYS_SHOWN = ["/run/current-system"];
const SHOWN_WITH_NETWORK = ["/etc/resolv.conf"];

/** Where commands find the settings of their package managers. */
export const SETTINGS_MOUNT = "/run/holdfast";

/** The kernel lets root write its settings without any capability, and bubblewrap does not cover them. */
const COVER_KERNEL_SETTINGS = process.getuid?.() === 0 ? ["--ro-bind", "/proc/sys", "/proc/sys"] : [];

const CONFINE = [...COVER_KERNEL_SETTINGS, "--new-session", "--cap-drop", "ALL"];
const OWN_NAMESPACES = ["--unshare-all", "--proc", "/proc"];
/** A user namespace of its own keeps a command out of the memory, files and variables of those that it can see. */
const SHARED_NAMESPACES = ["--unshare-user", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"];

const READ_FROM_FILES = 'exec <"$1" 8<"$2" 9<"$3"; command -p rm -f "$1" "$2" "$3"; shift 3; exec "$@"';

/**
 * A command has no `--die-with-parent`: it must outlive the worker, and background children the shell.
 *
 * With `nested`, the mounts within the workspace are made by a second bubblewrap, from a view in which the private
 * places are hidden already. A lingering process that swaps one of their sources for a symlink then gains nothing.
 */
export function bubblewrapArgv(
  bwrap: string,
  nested: boolean,
  layout: Layout,
  argv: readonly string[],
  { settingsDir, dir, init, nsenter }: Connection & { nsenter?: string | undefined } = {},
): string[] {
  const isShared = dir !== undefined && init !== undefined && nsenter !== undefined;
  const namespaces = isShared ? SHARED_NAMESPACES : [...OWN_NAMESPACES, ...(layout.hasNetwork ? ["--share-net"] : [])];
  const confine = [...namespaces, ...CONFINE, "--chdir", layout.workspaceDir];
  const start = layout.diesWithParent ? ["--die-with-parent"] : [];
  const host = [
    ...start,
    ...hostMounts(layout, settingsDir),
    ...(nested || isShared ? ["--bind", "/proc", "/proc"] : []),
  ];
  const standIns = layout.standIns.flatMap(({ source, path }) => ["--ro-bind", source, path]);
  // The stand-ins lie in the home, which the second bubblewrap cannot see. Its mounts carry them along.
  const stages = nested
    ? [
        [...host, ...standIns],
        [...start, "--bind", "/", "/", "--dev", "/dev", ...workspaceMounts(layout), ...confine],
      ]
    : [[...host, ...workspaceMounts(layout), ...standIns, ...confine]];
  if (!isShared) return [...stages.flatMap((options) => [bwrap, ...options, "--"]), ...argv];

  // Commands can see bubblewrap's processes. With paths or the command in their arguments, `pkill -f` would hit them.
  const [first = [], second = []] = stages;
  const toArgumentFile = (options: string[]): string => options.map((option) => `${option}\0`).join("");
  const contents = [
    `exec ${argv.map(shellQuote).join(" ")} </dev/null 9<&-\n`,
    toArgumentFile(first),
    toArgumentFile(second),
  ];
  const files = contents.map((content) => {
    const path = join(dir, randomUUID());
    writeFileSync(path, content, { mode: 0o600 });
    return path;
  });
  return [
    ...["/bin/sh", "-c", READ_FROM_FILES, "sh", ...files],
    nsenter,
    ...enterOptions(init, ["mount", "pid", ...(layout.hasNetwork ? [] : ["net"])]),
    ...stages.flatMap((_, index) => [bwrap, "--args", String(8 + index), "--"]),
    ...["/bin/sh", "-s"],
  ];
}

const exists = ({ kind }: ResolvedPath): boolean => kind !== "missing";

const hide = ({ path, kind }: ResolvedPath): string[] =>
  kind === "directory" ? ["--tmpfs", path] : ["--dev-bind", "/dev/null", path];

/** Without this, a write to a hidden directory would seem to work and then vanish. */
const remountReadOnly = ({ path, kind }: ResolvedPath): string[] =>
  kind === "directory" ? ["--remount-ro", path] : [];

function hostMounts({ workspaceDir, tempDir, hiddenOutside, hasNetwork }: Layout, settingsDir?: string): string[] {
  const temp = resolvePath("/tmp").path;
  const hidden = hiddenOutside.filter((place) => exists(place) && !isWithin(temp, place.path));
  // The way to a workspace under /tmp must not be the session's to replace with a symlink.
  if (isWithin(temp, workspaceDir)) {
    const first = `${temp}/${workspaceDir.slice(temp.length + 1).split("/")[0]}`;
    if (workspaceDir !== temp && workspaceDir !== first) hidden.push({ path: first, kind: "directory" });
  }
  const shown = [...ALWAYS_SHOWN, ...(hasNetwork ? SHOWN_WITH_NETWORK.map((path) => resolvePath(path).path) : [])];
  return [
    ...["--ro-bind", "/", "/", "--dev", "/dev", "--bind", tempDir, temp],
    ...hidden.flatMap(hide),
    ...shown.flatMap((path) => ["--ro-bind-try", path, path]),
    ...(settingsDir ? ["--ro-bind", settingsDir, SETTINGS_MOUNT] : []),
    ...["--bind", workspaceDir, workspaceDir],
    ...hidden.flatMap(remountReadOnly),
  ];
}

function workspaceMounts({ workspaceDir, pinned, readOnly, hiddenInside }: Layout): string[] {
  return [
    // On a link, bubblewrap either refuses to start, or makes the link's target writable wherever it lies.
    ...pinned.filter(hasNoLink).flatMap((path) => ["--bind", path, path]),
    // A mount point cannot be renamed even when it is covered, and files can then be renamed across it.
    ...(pinned.length > 0 ? ["--bind", workspaceDir, workspaceDir] : []),
    ...readOnly.filter(exists).flatMap(({ path }) => ["--ro-bind", path, path]),
    ...hiddenInside.filter(exists).flatMap((place) => [...hide(place), ...remountReadOnly(place)]),
  ];
}
