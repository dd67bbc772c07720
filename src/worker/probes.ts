import { once } from "node:events";
import { createServer } from "node:http";
import { errorMessage, HoldfastError } from "../domain/errors.js";

/** Answers `/livez` for as long as the event loop turns, and `/readyz` by `checkReady`. Returns what stops it. */
export async function serveProbes(address: string, checkReady: () => Promise<void>): Promise<() => void> {
  if (!/^http:\/\//.test(address) || !URL.canParse(address)) {
    const message = `HOLDFAST_PROBE_URL is "${address}"; set it to an address like http://0.0.0.0:7235.`;
    throw new HoldfastError("invalid_config", message);
  }
  const url = new URL(address);
  const server = createServer((request, response) => {
    const answer = (status: number, text: string): void =>
      void response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${text}\n`);
    const path = request.url?.split("?")[0];
    if (path === "/livez") return answer(200, "ok");
    if (path !== "/readyz") return answer(404, "Ask for /livez or /readyz.");
    checkReady().then(
      () => answer(200, "ok"),
      (error: unknown) => answer(503, errorMessage(error)),
    );
  });
  server.listen({ host: url.hostname.replace(/^\[|\]$/g, ""), port: Number(url.port || 80) });
  await once(server, "listening").catch((cause: unknown) => {
    const message = `The worker cannot listen on ${url.host} (${errorMessage(cause)}); give each worker its own HOLDFAST_PROBE_URL.`;
    throw new HoldfastError("port_in_use", message, { cause });
  });
  return () => server.close().closeAllConnections();
}
