// The only way out of a sandbox: an HTTP proxy, and plain forwards for the listed ports of this machine's loopback.
import type { LookupAddress, lookup } from "node:dns";
import { connect, createServer, type LookupFunction, type Server, type Socket } from "node:net";
import { pipeline } from "node:stream";
import type { PrepareRequestFunctionOpts } from "proxy-chain";
import { normalizeHost } from "../../domain/hosts.js";
import { LIMITS } from "../../domain/limits.js";
import { stripBrackets } from "./addresses.js";
import { describeRefusal } from "./connections.js";
import type { ConnectionVerdict } from "./files.js";
import { findRoute, type RouteContext } from "./route.js";
import { SERVERS_HOST } from "./servers.js";

export interface ProxyContext extends RouteContext {
  /** Called before a connection is made. If it throws, none is. */
  record(place: { host: string; port: number }, verdict: ConnectionVerdict): void;
  listServers?: (() => string) | undefined;
}

/** A server that does not listen yet. It reads `context.rules` anew for each connection. */
export async function createProxy(context: ProxyContext): Promise<Server> {
  const { Server: ProxyChain, RequestError } = await import("proxy-chain");
  async function prepareRequestFunction({ hostname, port, isHttp, request }: PrepareRequestFunctionOpts) {
    const host = normalizeHost(hostname);
    if (!host) throw new RequestError("The sandbox's proxy cannot read this host's name.\n", 400);
    if (isHttp && host === SERVERS_HOST) return { customResponseFunction: () => ({ body: context.listServers?.() }) };
    const route = await findRoute({ host, port, isHttp }, context);
    context.record({ host, port }, route.verdict);
    if (route.verdict !== "allowed") throw new RequestError(`${describeRefusal({ host, port }, route.verdict)}\n`, 403);

    // Whoever reads the target next must read what was checked, however it was spelt.
    request.url = isHttp ? rewriteOrigin(request.url ?? "", host, port) : `${host}:${port}`;
    if (!isHttp) closeUnlessAnswered(request.socket);
    if ("upstream" in route) return { upstreamProxyUrl: route.upstream };
    if (route.addresses.length === 0) throw new RequestError(`The name ${host} was not found.\n`, 502);
    return { dnsLookup: answerWith(route.addresses) as typeof lookup };
  }
  const { server } = new ProxyChain({ prepareRequestFunction, authRealm: "Holdfast" });
  server.maxConnections = LIMITS.sandbox.connections;
  return server;
}

/** Programs go around a proxy for loopback, and a database's client knows none at all. */
export function createForward(host: string, port: number, { record }: ProxyContext): Server {
  const server = createServer({ allowHalfOpen: true }, (inside) => {
    try {
      record({ host, port }, "allowed");
    } catch {
      return void inside.destroy();
    }
    pipeline(inside, connect({ host: stripBrackets(host), port, allowHalfOpen: true }), inside, () => {});
  });
  server.maxConnections = LIMITS.sandbox.connections;
  return server;
}

function rewriteOrigin(url: string, host: string, port: number): string {
  const { pathname, search } = new URL(url);
  return new URL(`http://${host}:${port}${pathname}${search}`).href;
}

const answerWith =
  (addresses: LookupAddress[]): LookupFunction =>
  (_host, { all }, done) =>
    process.nextTick(done, null, all ? addresses : addresses[0]?.address, addresses[0]?.family);

/** Behind a firewall that drops packets, the system would try for minutes. */
function closeUnlessAnswered(socket: Socket): void {
  const { bytesWritten } = socket;
  const timer = setTimeout(() => socket.bytesWritten === bytesWritten && socket.destroy(), LIMITS.sandbox.connectMs);
  socket.once("close", () => clearTimeout(timer));
}
