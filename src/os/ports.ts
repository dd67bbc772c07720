import { type AddressInfo, connect, createServer } from "node:net";

export const LOOPBACK = "127.0.0.1";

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
export function isListening(host: string, port: number, timeoutMs = 3_000): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ host: host.replace(/^\[|\]$/g, ""), port, timeout: timeoutMs });
    const answer = (listening: boolean) => (): void => {
      socket.destroy();
      resolve(listening);
    };
    socket.once("connect", answer(true)).once("error", answer(false)).once("timeout", answer(false));
  });
}

/** The first of `preferred` that is free on loopback, or else any free port. */
export async function findFreePort(...preferred: number[]): Promise<number> {
  for (const candidate of [...preferred, 0]) {
    const port = await tryPort(candidate);
    if (port !== undefined) return port;
  }
  throw new Error(`No port can be opened on ${LOOPBACK}; check that the loopback interface is up.`);
}

function tryPort(port: number): Promise<number | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.once("error", () => resolve(undefined));
    server.listen(port, LOOPBACK, () => {
      const bound = (server.address() as AddressInfo).port;
      server.close(() => resolve(bound));
    });
  });
}
