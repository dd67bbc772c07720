import { isWithin } from "../../domain/paths.js";
import { hasNoLink, type Layout, type ResolvedPath, resolvePath } from "./layout.js";

/** Parts of the hidden runtime directories that programs need: NixOS's system, and name lookup. */
const ALWAYS_SHOWN = ["/run/current-system"];
const SHOWN_WITH_NETWORK = ["/etc/resolv.conf"];

const CONFINE = ["--unshare-all", "--new-session", "--cap-drop", "ALL", "--proc", "/proc"];

/**
 * A command has no `--die-with-parent`: it must outlive the worker, and background children the shell.
 *
 * With `nested`, the mounts within the workspace are made by a second bubblewrap, from a view in which the private
 * places are hidden already. A lingering process that swaps one of their sources for a symlink then gains nothing.
 */
export function bubblewrapArgv(bwrap: string, nested: boolean, layout: Layout, argv: readonly string[]): string[] {
  const confine = [...CONFINE, ...(layout.hasNetwork ? ["--share-net"] : []), "--chdir", layout.workspaceDir];
  const start = [bwrap, ...(layout.diesWithParent ? ["--die-with-parent"] : [])];
  const handOver = ["--bind", "/proc", "/proc", "--", ...start, "--bind", "/", "/", "--dev", "/dev"];
  const standIns = layout.standIns.flatMap(({ source, path }) => ["--ro-bind", source, path]);
  return [
    ...start,
    ...hostMounts(layout),
    // The stand-ins lie in the home, which the second bubblewrap cannot see. Its mounts carry them along.
    ...(nested ? [...standIns, ...handOver, ...workspaceMounts(layout)] : [...workspaceMounts(layout), ...standIns]),
    ...confine,
    "--",
    ...argv,
  ];
}

const exists = ({ kind }: ResolvedPath): boolean => kind !== "missing";

const hide = ({ path, kind }: ResolvedPath): string[] =>
  kind === "directory" ? ["--tmpfs", path] : ["--dev-bind", "/dev/null", path];

/** Without this, a write to a hidden directory would seem to work and then vanish. */
const remountReadOnly = ({ path, kind }: ResolvedPath): string[] =>
  kind === "directory" ? ["--remount-ro", path] : [];

function hostMounts({ workspaceDir, tempDir, hiddenOutside, hasNetwork }: Layout): string[] {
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
