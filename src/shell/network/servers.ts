/**
 * lsof and fuser find a port's owner in /proc/<pid>/fd, which is closed between commands for the secrets behind it. So
 * the network process looks from outside, and scripts of the same names ask it.
 */
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { tryOrUndefined } from "../../os/files.js";
import type { ProcessIdentity } from "../../os/processes.js";

/** The proxy answers for this name itself. */
export const SERVERS_HOST = "servers.holdfast.invalid";
export const PROXY_PORT_VARIABLE = "HOLDFAST_PROXY_PORT";

const LISTENING = "0A";

/** A line of port, pid and name for each process that listens on a TCP port. Pids are as commands know them. */
export function listServers(init: ProcessIdentity): string {
  const proc = `/proc/${init.pid}/root/proc`;
  const read = (path: string): string => tryOrUndefined(() => readFileSync(`${proc}/${path}`, "latin1")) ?? "";
  const list = (path: string): string[] => tryOrUndefined(() => readdirSync(`${proc}/${path}`)) ?? [];

  const ports = new Map<string | undefined, number>();
  for (const line of (read("1/net/tcp") + read("1/net/tcp6")).split("\n")) {
    const [, local = "", , state, , , , , , inode] = line.trim().split(/\s+/);
    if (state === LISTENING) ports.set(`socket:[${inode}]`, Number.parseInt(local.slice(-4), 16));
  }
  const pids = list("").filter((name) => /^\d+$/.test(name));
  const lines = pids.flatMap((pid) => {
    const opened = list(`${pid}/fd`).map((fd) => tryOrUndefined(() => readlinkSync(`${proc}/${pid}/fd/${fd}`)));
    const name = read(`${pid}/comm`).trim().replace(/\s/g, "_");
    return [...new Set(opened.flatMap((file) => ports.get(file) ?? []))].map((port) => `${port} ${pid} ${name}\n`);
  });
  return lines.join("");
}

/** Sets `servers` to the lines whose port is in `ranges`, and `pids` to theirs. With none, the real program answers. */
const FIND_OR_PASS_ON = `
ask() { printf 'GET http://${SERVERS_HOST}/ HTTP/1.0\\r\\n\\r\\n' >&0 && grep '^[0-9]'; }
servers=$([[ $ranges && ! \${*,,} =~ udp|established ]] && ask 2>/dev/null <>"/dev/tcp/127.0.0.1/$${PROXY_PORT_VARIABLE}" |
  while read -r port rest; do
    for range in \${ranges//,/ }; do ((port >= \${range%-*} && port <= \${range#*-})) && echo "$port $rest" && break; done
  done)
if [[ ! $servers ]]; then
  [[ $ranges ]] && exec 2>/dev/null
  PATH=\${PATH//"\${0%/*}"//dev/null} exec "\${0##*/}" "$@"
fi
pids=$(cut -d' ' -f2 <<<"$servers" | sort -nu)`;

const lsof = `#!/usr/bin/env bash
ranges= every= terse=
for word; do
  [[ $word =~ :([0-9][0-9,-]*)$ ]] && ranges+=" \${BASH_REMATCH[1]}"
  [[ $word =~ ^-[alnPtw]*i ]] && every=0-65535
  [[ $word =~ ^-[alnPw]*t ]] && terse=1
  # A question about one process or program must not be answered with every server.
  [[ $word =~ ^-[alnPtw]*[cp] ]] && ranges= every= && break
done
[[ $* =~ :[a-z] ]] && every=
ranges=\${ranges:-$every}
${FIND_OR_PASS_ON}
[[ $terse ]] && echo "$pids" && exit
echo "COMMAND PID USER FD TYPE DEVICE SIZE/OFF NODE NAME"
while read -r port pid name; do echo "$name $pid - - - - - TCP *:$port (LISTEN)"; done <<<"$servers"
`;

const fuser = `#!/usr/bin/env bash
ranges= kills= signal=-KILL
for word; do
  [[ $word =~ ^([0-9]+)(/tcp)?$ && $* == *tcp* ]] && ranges+=" \${BASH_REMATCH[1]}"
  [[ $word =~ ^(-[a-z]*k[a-z]*|--kill)$ ]] && kills=1
  [[ $word =~ ^-([A-Z]{3,}[12]?|[1-35-9]|[0-9]{2})$ ]] && signal=$word
done
${FIND_OR_PASS_ON}
echo $pids
[[ ! $kills ]] || kill "$signal" $pids
`;

export const SERVER_FINDERS = { lsof, fuser };
