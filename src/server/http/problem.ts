import { STATUS_CODES } from "node:http";
import { HTTPException } from "hono/http-exception";
import type { Problem } from "../../api/common.js";
import { ERROR_STATUS, type Failure, toFailure } from "../../domain/errors.js";

export const PROBLEM_MEDIA_TYPE = "application/problem+json";

export function problemResponse({ code, message }: Failure, headers: Record<string, string> = {}): Response {
  const status = ERROR_STATUS[code];
  const problem: Problem = {
    type: "about:blank",
    title: STATUS_CODES[status] ?? "Error",
    status,
    detail: message,
    code,
  };
  return new Response(JSON.stringify(problem), {
    status,
    headers: {
      "content-type": PROBLEM_MEDIA_TYPE,
      ...(status === 401 ? { "www-authenticate": "Bearer" } : {}),
      ...(status === 503 ? { "retry-after": "1" } : {}),
      ...headers,
    },
  });
}

/** What a caller may learn of an error. The text of an unforeseen one stays in the log. */
export function publicFailureOf(error: unknown, requestId: string): Failure {
  if (error instanceof HTTPException && error.status === 415) {
    return { code: "unsupported_media_type", message: "Send the body as JSON, with Content-Type: application/json." };
  }
  if (error instanceof HTTPException && error.status === 400) {
    return { code: "invalid_request", message: "This route needs a JSON body; see /openapi.json." };
  }
  const failure = toFailure(error);
  if (failure.code !== "internal") return failure;
  return { code: "internal", message: `The control plane failed; its log has the cause under request ${requestId}.` };
}
