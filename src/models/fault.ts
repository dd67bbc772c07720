import { ContextOverflowError } from "@langchain/core/errors";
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
}

const MAX_DETAIL_CHARS = 500;
const UNREACHABLE =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT|ERR_(SSL|TLS)_)|CERT|UNABLE_TO_VERIFY/;
const OVERFLOW =
  /(prompt|input) is too long|context_length_exceeded|maximum context length|exceeds? (the )?(available |model's )?context|input tokens exceed|request_too_large/i;
const OUT_OF_CREDIT = /insufficient_quota|billing_error|credit balance/;
const REFUSED_IN_STREAM = /invalid_request_error|invalid_prompt|_policy/;

function causesOf(error: unknown): Error[] {
  const causes: Error[] = [];
  for (let cause = error; cause instanceof Error && causes.length < 8; cause = cause.cause) causes.push(cause);
  return causes;
}

/** What the server said, from the error that either vendor's client throws. */
function answerIn(error: unknown) {
  const found = causesOf(error).find((cause) => "error" in cause);
  if (!found) return undefined;
  const { status, headers, error: body } = found as { status?: number; headers?: Headers; error?: unknown };
  const inner = isJsonObject(body) && isJsonObject(body.error) ? body.error : body;
  const { message, code, type } = isJsonObject(inner) ? inner : { message: inner, code: undefined, type: undefined };
  if (status === undefined && inner === undefined) return undefined;
  // LangChain adds a paragraph of its own to the message.
  const detail = typeof message === "string" ? message : (found.message.split("\n\nTroubleshooting")[0] ?? "");
  return { status, headers, detail, kind: String(code ?? type ?? "") };
}

export function retryAfterMsOf(headers: Headers | undefined, nowMs: number): number | undefined {
  const numberIn = (name: string): number => Number(headers?.get(name)?.trim() || Number.NaN);
  const untilDate = Date.parse(headers?.get("retry-after") ?? "") - nowMs;
  const waitMs = [numberIn("retry-after-ms"), numberIn("retry-after") * 1000, untilDate].find(Number.isFinite);
  return waitMs === undefined ? undefined : Math.max(0, Math.ceil(waitMs));
}

/** Sorts a client's error into one that may pass and one that will not. */
export function judgeFault(error: unknown, endpoint: Endpoint): Setback | HoldfastError {
  const ours = causesOf(error).find((cause) => cause instanceof HoldfastError);
  if (ours) return ours;
  const { host } = new URL(endpoint.baseUrl);
  const quote = (text: string): string =>
    headOf(
      (endpoint.key ? text.replaceAll(endpoint.key, "[key]") : text).replace(/\s+/g, " ").trim(),
      MAX_DETAIL_CHARS,
    ).replace(/\.$/, "");

  const answer = answerIn(error);
  if (!answer) {
    const causes = causesOf(error);
    const code = causes.map(systemCodeOf).find((code) => UNREACHABLE.test(code ?? ""));
    const route = endpoint.tunnel ? ` through the proxy in ${endpoint.tunnel.variable}` : "";
    if (code) return { reason: `${host} cannot be reached${route} (${code})`, unreachable: true };
    return { reason: `the connection to ${host} broke (${quote(messageOf(causes.at(-1) ?? error))})` };
  }

  const { status, headers, detail, kind } = answer;
  const said = `${host} answered ${status ?? "with an error"} (${quote(detail)})`;
  const model = modelIdOf(endpoint.spec);
  if (status === 401 || status === 403) {
    return new HoldfastError(
      "model_auth",
      `${said}; check ${endpoint.keySetting}${status === 403 ? `, and that it may use ${model}` : ""}.`,
    );
  }
  if (status === 402 || OUT_OF_CREDIT.test(`${kind} ${detail}`)) {
    return new HoldfastError(
      "model_rejected",
      `${said}; check the credit of the account behind ${endpoint.keySetting}.`,
    );
  }
  if (status === 413 || (status !== 429 && OVERFLOW.test(`${kind} ${detail}`))) {
    // Summarisation looks for this cause, shortens the conversation and asks again.
    const cause = new ContextOverflowError(said);
    return new HoldfastError(
      "context_overflow",
      `${said}; send less at once, or choose a model with a larger context than ${model}.`,
      { cause },
    );
  }
  const mayPass =
    status === undefined ? !REFUSED_IN_STREAM.test(kind) : status >= 500 || [408, 409, 429].includes(status);
  if (mayPass) return { reason: said, retryAfterMs: retryAfterMsOf(headers, Date.now()) };
  if (status !== undefined && status < 400) {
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
