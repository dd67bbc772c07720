import { lookup } from "node:dns/promises";
import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Environment } from "../../domain/environment.js";
import { type HostRule, listPorts } from "../../domain/hosts.js";
import { LIMITS } from "../../domain/limits.js";
import { createQueue } from "../../domain/queue.js";
import { identifyProcess, isRunning } from "../../os/processes.js";
import { isLoopbackHost, stripBrackets } from "./addresses.js";
import { countConnection } from "./connections.js";
import { networkFiles, RELOAD_SIGNAL } from "./files.js";
import { listenInside, startInit } from "./namespaces.js";
import { createForward, createProxy, type ProxyContext } from "./proxy.js";
import { listServers } from "./servers.js";

const LOOPBACK = "127.0.0.1";

/** Serves the network that the request in `dir` asks for. It takes over the namespaces and port of one that died. */
export async function serveNetwork(dir: string, environment: Environment): Promise<void> {
  const files = networkFiles(dir);
  const { programs, rules } = files.request.read() ?? {};
  const { init: earlier, proxyPort: earlierPort = 0 } = files.state.read() ?? {};
  const init = programs && (isRunning(earlier) ? earlier : await startInit(programs, rules !== undefined));

  const counts = files.connections.read() ?? [];
  const context: ProxyContext = {
    rules: rules ?? [],
    environment,
    resolve: (host) =>
      Promise.race([lookup(host, { all: true }).catch(() => []), sleep(LIMITS.sandbox.connectMs, [], { ref: false })]),
    record(place, verdict) {
      countConnection(counts, place, verdict, Date.now());
      files.connections.write(counts);
    },
    listServers: init && (() => listServers(init)),
  };

  async function listen(server: Server, host: string, port: number): Promise<number> {
    server.listen(programs && init ? await listenInside(programs.nsenter, init, host, port) : { host, port });
    await once(server, "listening");
    // Such as a lack of descriptors for one connection.
    server.on("error", () => {});
    return (server.address() as AddressInfo).port;
  }

  const forwarded = new Set<string>();
  async function forwardLoopback(rule: HostRule): Promise<void> {
    for (const port of listPorts(rule)) {
      const address = rule.host === "localhost" ? LOOPBACK : stripBrackets(rule.host);
      if (forwarded.has(`${address} ${port}`)) continue;
      forwarded.add(`${address} ${port}`);
      // A command's own server may have the port, and then keeps it.
      await listen(createForward(rule.host, port, context), address, port).catch(() => {});
    }
  }

  const proxy = rules && (await createProxy(context));
  const proxyPort = proxy && (await listen(proxy, LOOPBACK, earlierPort).catch(() => listen(proxy, LOOPBACK, 0)));

  async function reload(): Promise<void> {
    const { digest = "", rules = [] } = files.request.read() ?? {};
    context.rules = rules;
    for (const rule of rules) if (init && !rule.isWildcard && isLoopbackHost(rule.host)) await forwardLoopback(rule);
    files.state.write({ init, proxyPort, serving: { process: identifyProcess(process.pid), digest } });
  }
  const reloads = createQueue();
  process.on(RELOAD_SIGNAL, () => reloads.add(reload));
  await reloads.add(reload);
  // With no proxy and an inherited `init`, nothing else would keep this process alive.
  setInterval(() => {}, 2 ** 30);
}
