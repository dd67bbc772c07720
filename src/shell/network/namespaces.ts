// On Linux, an execution's commands share a network and a process table. An idle process holds both.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type Server } from "node:net";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { endProcess, identifyProcess, type ProcessIdentity } from "../../os/processes.js";
import type { NamespacePrograms } from "./files.js";

export const LISTEN_FLAG = "--listen";

/** As process 1, bash collects orphans, and no command can kill it. */
const INIT = "trap '' HUP INT QUIT TERM; printf holdfast-init >/proc/self/comm; echo; exec >&- 2>&-; read -r <> <(:)";

/**
 * It sees all files, since each command's own sandbox is made from its view. Commands cannot look into it or into each
 * other, because each is in a user namespace of its own, below this one.
 */
export async function startInit(
  { bwrap, nsenter, bash }: NamespacePrograms,
  ownNetwork: boolean,
): Promise<ProcessIdentity> {
  const unshare = ["--unshare-user", "--unshare-pid", ...(ownNetwork ? ["--unshare-net"] : [])];
  const options = [...unshare, "--dev-bind", "/", "/", "--proc", "/proc", "--as-pid-1", "--info-fd", "3"];
  const child = spawn(bwrap, [...options, "--", bash, "--norc", "-c", INIT], {
    env: {},
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  const [, stdout, stderr, info] = child.stdio as unknown as [null, Readable, Readable, Readable];
  const failure = Promise.all([text(stderr), once(child, "exit")]).then(([said]) => {
    throw new Error(said.trim() || "bubblewrap ended");
  });
  const [described] = await Promise.race([Promise.all([text(info), once(stdout, "data")]), failure]);
  const init = identifyProcess(JSON.parse(described)["child-pid"]) ?? (await failure);
  try {
    // A system may let namespaces be made and not joined, or not nested.
    const trial = [bwrap, "--unshare-user", "--ro-bind", "/", "/", "/bin/sh", "-c", ":"];
    await promisify(execFile)(nsenter, [...enterOptions(init, ["mount", "pid"]), ...trial], { env: {} });
    return init;
  } catch (cause) {
    await endProcess(init, 0);
    throw new Error("commands cannot join a namespace", { cause });
  }
}

/** The options with which nsenter runs a program in the named namespaces of `init`. */
export const enterOptions = (init: ProcessIdentity, namespaces: readonly string[]): string[] => [
  `--target=${init.pid}`,
  "--preserve-credentials",
  ...["user", ...namespaces].map((name) => `--${name}`),
  "--",
];

/**
 * A socket stays in the network in which it was made. So a short-lived copy of this program makes one inside and hands
 * it over, and nothing of the proxy lives where a command could reach it.
 */
export async function listenInside(
  nsenter: string,
  init: ProcessIdentity,
  host: string,
  port: number,
): Promise<Server> {
  const self = [process.execPath, process.argv[1] ?? "", LISTEN_FLAG, host, String(port)];
  const args = [...enterOptions(init, ["net"]), ...self];
  const child = spawn(nsenter, args, { env: {}, stdio: ["ignore", "ignore", "pipe", "ipc"] });
  let listener: Server | undefined;
  child.once("message", (_message, handle) => {
    listener = handle as Server;
  });
  const [said] = await Promise.all([text(child.stderr as Readable), once(child, "close")]);
  if (!listener) throw new Error(said.trim() || "nsenter ended");
  return listener;
}

/** The other half of `listenInside`. */
export async function handOverListener(host: string, port: number): Promise<void> {
  const server = createServer().listen(port, host);
  await once(server, "listening");
  process.send?.("listening", server, () => server.close());
}
