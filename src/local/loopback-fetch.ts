import { Agent, type IncomingMessage, request } from "node:http";

// An idle connection is dropped long before the control plane would close it under a new request.
const agent = new Agent({ keepAlive: true, timeout: 4000 });

/**
 * As much of `fetch` as the client uses, over plain HTTP and through no proxy. Node's own compiles its parser from
 * WebAssembly in every process, which takes a third of a short command's time.
 */
export const loopbackFetch: typeof fetch = async (url, { method, headers, body, signal } = {}) => {
  const options = { agent, method, headers: headers as Record<string, string>, signal: signal ?? undefined };
  const answer = await new Promise<IncomingMessage>((resolve, reject) => {
    request(String(url), options, resolve).on("error", reject).end(body);
  }).catch((cause: unknown) => {
    throw new TypeError("fetch failed", { cause });
  });
  const init = { status: answer.statusCode, headers: answer.headers as Record<string, string> };
  if (init.status !== 204) return new Response(answer, init);
  answer.resume();
  return new Response(null, init);
};
