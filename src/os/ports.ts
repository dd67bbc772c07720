import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";

export const LOOPBACK = "127.0.0.1";

const CONNECT_TIMEOUT_MS = 3_000;
const WILDCARDS: Record<string, string> = { "0.0.0.0": LOOPBACK, "[::]": "[::1]" };

export const isThisMachine = ({ hostname }: URL): boolean =>
  /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname) || Object.hasOwn(WILDCARDS, hostname);

/** The address at which to call a server that listens on `url`. */
export function toCallableUrl(url: string): string {
  const parsed = new URL(url);
  if (Object.hasOwn(WILDCARDS, parsed.hostname)) parsed.hostname = WILDCARDS[parsed.hostname] ?? LOOPBACK;
  return parsed.origin;
}

export const urlPort = (url: URL): number => Number(url.port) || (url.protocol === "https:" ? 443 : 80);

/** Whether anything accepts a connection there. It sends no byte. */
export async function isListening(host: string, port: number): Promise<boolean> {
  const socket = connect({ host: host.replace(/^\[|\]$/g, ""), port });
  const connected = await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) }).catch(() => {});
  socket.destroy();
  return connected !== undefined;
}

/** The first of `preferred` that is free on loopback, or else any free port. */
export async function findFreePort(...preferred: number[]): Promise<number> {
  for (const candidate of [...preferred, 0]) {
    const server = createServer((socket) => socket.destroy()).listen(candidate, LOOPBACK);
    if (!(await once(server, "listening").catch(() => false))) continue;
    const { port } = server.address() as AddressInfo;
    await once(server.close(), "close");
    return port;
  }
  throw new Error(`No port can be opened on ${LOOPBACK}; check that the loopback interface is up.`);
}
