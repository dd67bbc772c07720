import type { IncomingHttpHeaders } from "node:http";
import { HoldfastError, messageOf, systemCodeOf } from "../domain/errors.js";
import { isJsonObject } from "../domain/json.js";
import { headOf } from "../domain/text.js";
import type { Endpoint } from "./endpoint.js";
import { modelIdOf } from "./spec.js";

/** A failure that may pass. */
export interface Setback {
  reason: string;
  /** How long the server asked us to wait. */
  retryAfterMs?: number | undefined;
  /** Nothing answers at the address, which is more often a mistake than an outage. */
  unreachable?: boolean;
  /** Something answers, with a certificate from an authority that this process does not know. */
  untrusted?: boolean;
}

const MAX_DETAIL_CHARS = 500;
const UNREACHABLE =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|(UND_ERR_)?CONNECT_TIMEOUT|ERR_(SSL|TLS)_)|CERT|UNABLE_TO_VERIFY/;
const UNTRUSTED = /SELF_SIGNED_CERT|UNABLE_TO_(VERIFY_LEAF|GET_ISSUER)/;
/** Few servers have a code for a conversation that is too long, and each has its own words. */
const OVERFLOW = [
  /(prompt|input) is too long|context_length_exceeded|request_too_large/i,
  /maximum (context|prompt|model) length|greater than the context length|reduce the length of the messages/i,
  /exceeds? (the )?(available |model's )?context|context window exceeds/i,
  /input tokens exceed|(input|prompt) token count.{0,40} exceeds|exceeded model token limit/i,
];
const OUT_OF_CREDIT = /insufficient_quota|billing_error|credit balance/;
const STALE_REASONING =
  /invalid .?signature.? in .?thinking|thinking.{0,60}cannot be modified|invalid_encrypted_content/i;
/** An error inside a stream has no status, so its code or type stands for one. The first that matches decides. */
const STATUS_OF_KIND: [RegExp, number][] = [
  [/rate_limit|server_error|overloaded/, 503],
  [/authentication_error/, 401],
  [/permission_error/, 403],
  [/invalid_|_policy|image|data_residency|not_found_error/, 400],
];

/** Reasoning is bound to the account and to all that came before it: a summary, or a new tool or key, voids it. */
export class StaleReasoning extends HoldfastError {}

/** A server's own report of a failure, with its body as the message. One from inside a stream has no `response`. */
export class ServerError extends Error {
  constructor(
    body: string,
    readonly response?: { status: number; headers: IncomingHttpHeaders },
  ) {
    super(body);
  }
}

export function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function causesOf(error: unknown): Error[] {
  const causes: Error[] = [];
  for (let cause = error; cause instanceof Error && causes.length < 8; cause = cause.cause) causes.push(cause);
  return causes;
}

function answerIn({ message: text, response }: ServerError) {
  const { status, headers = {} } = response ?? {};
  // Gemini wraps its error in a list.
  const [outer] = [jsonIn(text)].flat();
  const inner = isJsonObject(outer) ? (outer.error ?? outer) : outer;
  const { message, code, type } = isJsonObject(inner) ? inner : { message: inner, code: undefined, type: undefined };
  const detail = (typeof message === "string" ? message : text) || "no reason given";
  const kind = [code, type].filter(Boolean).join(" ");
  // Gateways and local servers put the status of a failed stream in its code.
  const implied = /^[45]\d\d$/.test(String(code))
    ? Number(code)
    : STATUS_OF_KIND.find(([kinds]) => kinds.test(kind))?.[1];
  return { status: status ?? implied ?? 500, isInStream: status === undefined, headers, detail, kind };
}

export function retryAfterMsOf(headers: IncomingHttpHeaders, nowMs: number): number | undefined {
  const numberIn = (name: string): number => Number(String(headers[name]).trim() || Number.NaN);
  const untilDate = Date.parse(headers["retry-after"] ?? "") - nowMs;
  const waitMs = [numberIn("retry-after-ms"), numberIn("retry-after") * 1000, untilDate].find(Number.isFinite);
  return waitMs === undefined ? undefined : Math.max(0, Math.ceil(waitMs));
}

/** Sorts a request's error into one that may pass and one that will not. */
export function judgeFault(error: unknown, endpoint: Endpoint): Setback | HoldfastError {
  if (error instanceof HoldfastError) return error;
  const { host } = new URL(endpoint.baseUrl);
  const quote = (text: string): string =>
    headOf(
      (endpoint.key ? text.replaceAll(endpoint.key, "[key]") : text).replace(/\s+/g, " ").trim(),
      MAX_DETAIL_CHARS,
    ).replace(/\.$/, "");

  if (!(error instanceof ServerError)) {
    const causes = causesOf(error);
    const code = causes.map(systemCodeOf).find((code) => UNREACHABLE.test(code ?? ""));
    const route = endpoint.tunnel ? ` through the proxy in ${endpoint.tunnel.variable}` : "";
    if (code)
      return {
        reason: `${host} cannot be reached${route} (${code})`,
        unreachable: true,
        untrusted: UNTRUSTED.test(code),
      };
    return { reason: `the connection to ${host} broke (${quote(messageOf(causes.at(-1) ?? error))})` };
  }

  const { status, isInStream, headers, detail, kind } = answerIn(error);
  const words = `${kind} ${detail}`;
  const said = `${host} answered ${isInStream ? "with an error" : status} (${quote(detail)})`;
  const model = modelIdOf(endpoint.spec);
  if (status === 401 || status === 403) {
    return new HoldfastError(
      "model_auth",
      `${said}; check ${endpoint.keySetting}${status === 403 ? `, and that it may use ${model}` : ""}.`,
    );
  }
  if (status === 402 || OUT_OF_CREDIT.test(words)) {
    return new HoldfastError(
      "model_rejected",
      `${said}; check the credit of the account behind ${endpoint.keySetting}.`,
    );
  }
  if (status === 413 || (status !== 429 && OVERFLOW.some((wording) => wording.test(words)))) {
    return new HoldfastError(
      "context_overflow",
      `${said}; send less at once, or choose a model with a larger context than ${model}.`,
    );
  }
  if (STALE_REASONING.test(words)) return new StaleReasoning("model_rejected", `${said}; start a new session.`);
  const shouldRetry = headers["x-should-retry"];
  const isOutage = status >= 500 || [408, 409, 429].includes(status);
  if (isOutage && shouldRetry === "false") return new HoldfastError("model_unavailable", `${said}; try again later.`);
  const mayPass = isOutage || shouldRetry === "true";
  if (mayPass) return { reason: said, retryAfterMs: retryAfterMsOf(headers, Date.now()) };
  if (status < 400) {
    const setting = endpoint.urlSetting ?? "the provider's base URL";
    return new HoldfastError(
      "model_rejected",
      `${host} answered ${status}, and redirects are not followed; set ${setting} to the final address.`,
    );
  }
  const address = endpoint.urlSetting ? ` and ${endpoint.urlSetting}` : "";
  const advice =
    status === 404
      ? `check the model name ${model}${address}`
      : `change the request, or choose another model than ${model}`;
  return new HoldfastError("model_rejected", `${said}; ${advice}.`);
}
