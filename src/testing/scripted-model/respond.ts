import { type ServerResponse, STATUS_CODES } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { answerOf } from "./answer.js";
import type { Dialect, ServerEvent } from "./dialect.js";
import type { ModelRequest, ScriptedError, ScriptedReply } from "./script.js";

export function sendJson(response: ServerResponse, body: object, status = 200, headers?: Record<string, string>): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

export function sendError(response: ServerResponse, dialect: Dialect, error: ScriptedError): void {
  const message = error.message ?? STATUS_CODES[error.status] ?? "Overloaded";
  sendJson(response, dialect.error({ ...error, message }), error.status, error.headers);
}

export async function sendReply(
  response: ServerResponse,
  dialect: Dialect,
  request: ModelRequest,
  reply: ScriptedReply,
): Promise<void> {
  if (reply.error) return sendError(response, dialect, reply.error);
  const { fault, paceMs } = reply;
  const answer = answerOf(reply, request);
  if (request.stream) {
    const { content, ending } = dialect.events(answer, request);
    response.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" });
    for (const event of [...content, ...(fault ? [] : ending), ...(fault === "error" ? [dialect.overloaded] : [])]) {
      if (paceMs) await sleep(paceMs);
      if (response.destroyed) return;
      response.write(encode(event));
    }
    // Ending the socket, not the response, delivers what was written and leaves the HTTP body unfinished.
    if (fault === "break") response.socket?.end();
    else if (fault !== "hang") response.end();
  } else if (!fault) sendJson(response, dialect.whole(answer, request));
  else if (fault === "error") sendError(response, dialect, { status: 503, message: "Overloaded" });
  else if (fault !== "hang") response.destroy();
}

const encode = ({ name, data }: ServerEvent): string =>
  `${name ? `event: ${name}\n` : ""}data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;
