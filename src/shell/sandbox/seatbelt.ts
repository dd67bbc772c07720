import type { Connection } from "../network/files.js";
import type { Layout } from "./layout.js";

export const SEATBELT = "/usr/bin/sandbox-exec";

const services = (...names: string[]): string =>
  `(allow mach-lookup ${names.map((name) => `(global-name "com.apple.${name}")`).join(" ")})`;

const BASE = [
  "(version 1)",
  "(deny default)",
  "(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)",
  "(allow signal (target same-sandbox))",
  "(allow process-info* (target same-sandbox))",
  "(allow file-read*)",
  '(allow file-write* file-ioctl (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd"))',
  services("system.opendirectoryd.libinfo", "system.opendirectoryd.membership", "bsd.dirhelper", "logd"),
];

const NETWORK = [
  '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))',
  '(allow network-bind network-inbound (local ip "*:*"))',
  "(allow system-socket)",
  services("SystemConfiguration.configd", "SystemConfiguration.DNSConfiguration", "trustd.agent", "networkd", "ocspd"),
];

/** Checks certificates for programs that use the system's store. */
const TRUST = services("trustd.agent");

/** The last rule that matches wins. Paths go in as parameters, so no name can be read as part of the profile. */
export function seatbeltArgv(
  layout: Layout,
  argv: readonly string[],
  { proxyPort, settingsDir }: Connection = {},
): string[] {
  const definitions: string[] = [];
  const parameter = (path: string): string => {
    const name = `P${definitions.length}`;
    definitions.push(`-D${name}=${path}`);
    return `(param "${name}")`;
  };
  const rule = (action: string) => (path: string) => `(${action} (subpath ${parameter(path)}))`;
  const hide = rule("deny file-read* file-write*");
  const writable = [layout.workspaceDir, layout.tempDir];

  const profile = [
    ...BASE,
    ...(layout.hasNetwork ? NETWORK : []),
    ...(proxyPort === undefined ? [] : [`(allow network-outbound (remote tcp "localhost:${proxyPort}"))`, TRUST]),
    ...layout.hiddenOutside.map(({ path }) => hide(path)),
    ...writable.map(rule("allow file-read* file-write*")),
    ...(settingsDir ? [rule("allow file-read*")(settingsDir)] : []),
    // Resolving a path looks at each directory above it, and Holdfast's home may be one.
    ...writable.map((path) => `(allow file-read-metadata (path-ancestors ${parameter(path)}))`),
    ...[...writable, ...layout.pinned].map((path) => `(deny file-write-unlink (literal ${parameter(path)}))`),
    ...layout.readOnly.map(({ path }) => rule("deny file-write*")(path)),
    ...layout.hiddenInside.map(({ path }) => hide(path)),
    // Seatbelt cannot show one file as another. Size and time stay visible, which is all that git needs.
    ...layout.standIns.map(({ path }) => rule("deny file-read-data file-write*")(path)),
  ];
  return [SEATBELT, "-p", profile.join("\n"), ...definitions, "--", ...argv];
}

/**
 * Without a template, the mktemp of macOS ignores TMPDIR and writes among the temporary files of all the user's
 * programs, which must stay closed. This one supplies the template.
 */
export const MKTEMP = `#!/bin/sh
flags= prefix=tmp
while getopts :dqut: option; do
  case $option in
    t) prefix=$OPTARG ;;
    [dqu]) flags="$flags -$option" ;;
    *) exec /usr/bin/mktemp "$@" ;;
  esac
done
[ "$OPTIND" -le $# ] && exec /usr/bin/mktemp "$@"
exec /usr/bin/mktemp $flags "$TMPDIR/$prefix.XXXXXXXX"
`;
