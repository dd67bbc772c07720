import type { IncomingHttpHeaders } from "node:http";
import { AISDKError, TypeValidationError } from "@ai-sdk/provider";
import { errorMessage, HoldfastError, systemErrorCode } from "../domain/errors.js";
import { isJsonObject, pruneJson, tryParseJson } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars, formatBytes } from "../domain/text.js";
import { type Endpoint, hideSecrets } from "./endpoint.js";
import { findRateLimitWait } from "./rate-limit.js";
import { formatModelId } from "./spec.js";

/** A server's own report of a failure, with its body as the message. One from inside a stream has no `response`. */
export class ServerError extends Error {
  constructor(
    body: string,
    readonly response?: { status: number; headers: IncomingHttpHeaders },
  ) {
    super(body);
  }
}

/** An error after which the same request may succeed. `reason` is a clause, to be put in a sentence. */
export class RetryableModelError extends Error {
  /** How long the server asked us to wait. */
  readonly retryAfterMs?: number | undefined;
  /** Nothing answers at the address, which is more often a mistake than an outage. */
  readonly unreachable?: boolean;
  /** Something answers, with a certificate from an authority that this process does not know. */
  readonly untrusted?: boolean;

  constructor(
    readonly reason: string,
    details?: Pick<RetryableModelError, "retryAfterMs" | "unreachable" | "untrusted">,
  ) {
    super(reason);
    Object.assign(this, details);
  }
}

/** An error inside a stream can be as long as the stream. */
const MAX_DETAIL_CHARS = 65_536;

const UNREACHABLE =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|(UND_ERR_)?CONNECT_TIMEOUT|ERR_(SSL|TLS)_)|CERT|UNABLE_TO_VERIFY/;
const UNTRUSTED = /SELF_SIGNED_CERT|UNABLE_TO_(VERIFY_LEAF|GET_ISSUER)/;
/** Few servers have a code for a conversation that is too long, and each has its own words. */
const OVERFLOW = [
  /(prompt|input) is too long|context_length_exceeded|request_too_large/i,
  /maximum (context|prompt|model) length|greater than the context length|reduce the length of the messages/i,
  /exceeds? (the )?(available |model's )?context|context window exceeds/i,
  /input tokens exceed|(input|prompt) token count.{0,40} exceeds|exceeded model token limit/i,
  /context (size|length|window).{0,20} exceeded|exceed_context_size|exceeds? (the )?context limit|context overflow/i,
  /longer than the (model's|maximum)|too large for model|exceeds the limit of \d+|range of input length/i,
  /context length of only|`inputs` tokens \+ `max_new_tokens` must be/i,
];
const OUT_OF_CREDIT = /insufficient_quota|billing_error|credit balance/;
const BAD_KEY = /API key not valid|API_KEY_INVALID|API key expired/;
/** llama.cpp and Ollama answer these with 500, though asking again cannot help. */
const UNSUPPORTED =
  /image input is not supported|missing data required for image|requires --jinja|does not support (tools|images)/i;
/** The server could not parse what the model wrote, and another try may go better. */
const BAD_GENERATION = /tool_use_failed|output_parse_failed/;
const STALE_REASONING =
  /invalid .?signature.? in .?thinking|thinking.{0,60}cannot be modified|invalid_encrypted_content|(corrupted|invalid) thought.signature|thought.signature is not valid/i;
const NOT_ACCEPTED = "(unsupported|not (supported|permitted|allowed)|unknown|unrecognized|extra_forbidden)";
const refuses = (field: string) => new RegExp(`${field}.{0,120}${NOT_ACCEPTED}|${NOT_ACCEPTED}.{0,120}${field}`, "is");

/** What a server may turn out to need, with the words in which it says so. A quirk then holds for the turn. */
const QUIRKS = {
  alternating_roles: /unexpected role '?user'? after role|roles must alternate|successive user/i,
  short_call_ids: /tool.call.ids?\b.{0,160}length|(tool_calls\S{0,80}\.id|tool_call_id).{0,40}too long/i,
  no_stream_options: refuses("stream_options"),
  no_reasoning: refuses("(\\breasoning(_content|_details)?\\b(?![. ]effort)|encrypted.content)"),
  no_thinking_updates: /thinking\S{0,80}\.display|anthropic.beta|beta flag/i,
  no_thinking_display: /thinking\S{0,80}\.(display|type)|adaptive/i,
  small_output_limit: /\b32,?000\b|max_tokens.{0,80}(range|less than|too large|at most|\[1,)|range of max_tokens/i,
};
export type Quirk = keyof typeof QUIRKS;

const WANTS_RESPONSES = /v1\/responses|responses (api|endpoint)/i;
const LACKS_RESPONSES =
  /(not supported|unsupported|not support).{0,40}responses|responses.{0,40}not (supported|enabled)|operation is unsupported/i;
const ADVICE: [RegExp, string][] = [
  [/anthropic-workspace-id/, "set ANTHROPIC_WORKSPACE_ID"],
  [/effort|thinking.level/i, "set another effort, or none"],
  [/max_?(output_|completion_)?tokens/i, "set the model's max_output_tokens under models in config.yaml"],
];
/** An error inside a stream has no status, so its code or type stands for one. The first that matches decides. */
const STATUS_OF_KIND: [RegExp, number][] = [
  [/rate_limit|server_error|overloaded/, 503],
  [/authentication_error/, 401],
  [/permission_error/, 403],
  // LM Studio answers a wrong path with 200.
  [/^Unexpected endpoint/, 404],
  [/invalid_|_policy|image|data_residency|not_found_error/, 400],
];

/** Sorts a request's error into one that is worth a retry, and one that says what the user must change. */
export function classifyError(error: unknown, endpoint: Endpoint): RetryableModelError | HoldfastError {
  const known = listCauses(error).find((it) => it instanceof HoldfastError || it instanceof RetryableModelError);
  if (known) return known;
  const serverError = findServerError(error);
  return serverError ? classifyServerError(serverError, endpoint) : classifyClientError(error, endpoint);
}

/** An error of the network or of the SDK. */
function classifyClientError(error: unknown, endpoint: Endpoint): RetryableModelError | HoldfastError {
  const { host } = new URL(endpoint.baseUrl);
  if (TypeValidationError.isInstance(error)) {
    const event = quote(endpoint, JSON.stringify(error.value) ?? "");
    return rejected(
      `${host} sent an event that cannot be read (${event}); check that it speaks the ${endpoint.protocol} protocol.`,
    );
  }
  if (AISDKError.isInstance(error) && /Unsupported|InvalidArgument|InvalidPrompt/.test(error.name)) {
    return rejected(`${formatModelId(endpoint.spec)} cannot take this request (${quote(endpoint, error.message)}).`);
  }
  const causes = listCauses(error);
  const code = causes.map(systemErrorCode).find((code) => UNREACHABLE.test(code ?? ""));
  if (!code) {
    const cause = quote(endpoint, errorMessage(causes.at(-1) ?? error));
    return new RetryableModelError(`the connection to ${host} broke (${cause})`);
  }
  const route = endpoint.httpProxy ? ` through the proxy in ${endpoint.httpProxy.variable}` : "";
  const details = { unreachable: true, untrusted: UNTRUSTED.test(code) };
  return new RetryableModelError(`${host} cannot be reached${route} (${code})`, details);
}

function classifyServerError(error: ServerError, endpoint: Endpoint): RetryableModelError | HoldfastError {
  const { keySetting, urlSetting } = endpoint;
  const { host, pathname } = new URL(endpoint.baseUrl);
  const model = formatModelId(endpoint.spec);
  const { status, isInStream, headers, detail, kind } = parseServerError(error);
  const words = `${kind} ${detail}`;
  const said = `${host} answered ${isInStream ? "with an error" : status} (${quote(endpoint, detail)})`;
  if (status === 401 || status === 403 || BAD_KEY.test(words)) {
    const permission = status === 403 ? `, and that it may use ${model}` : "";
    return new HoldfastError("model_auth", `${said}; check ${keySetting}${permission}.`);
  }
  if (status === 402 || OUT_OF_CREDIT.test(words)) {
    return rejected(`${said}; check the credit of the account behind ${keySetting}.`);
  }
  if (status === 413 || (status !== 429 && OVERFLOW.some((wording) => wording.test(words)))) {
    const message = `${said}; send less at once, or choose a model with a larger context than ${model}.`;
    return new HoldfastError("context_overflow", message);
  }
  if (STALE_REASONING.test(words)) return rejected(`${said}; start a new session.`);
  if (UNSUPPORTED.test(words)) return rejected(`${said}; change the server's settings, or choose another model.`);

  const shouldRetry = headers["x-should-retry"];
  const isOutage = status >= 500 || [408, 409, 429].includes(status);
  const retryAfterMs = parseRetryAfter(headers, Date.now()) ?? (status === 429 ? findLongWait(error) : undefined);
  // That header is about asking again at once, which says nothing against a limit that lifts at a known time.
  if (isOutage && shouldRetry === "false" && !(status === 429 && retryAfterMs))
    return new HoldfastError("model_unavailable", `${said}; try again later.`);
  if (isOutage || shouldRetry === "true" || BAD_GENERATION.test(words)) {
    return new RetryableModelError(said, { retryAfterMs });
  }
  if (status < 400) {
    const setting = urlSetting ?? "the provider's base URL";
    return rejected(`${host} answered ${status}, and redirects are not followed; set ${setting} to the final address.`);
  }
  if (status === 404) {
    const hint = pathname === "/" && endpoint.protocol !== "converse" ? ", which may lack /v1" : "";
    return rejected(`${said}; check the model name ${model}${urlSetting ? ` and ${urlSetting}${hint}` : ""}.`);
  }
  const advice = ADVICE.find(([wording]) => wording.test(words))?.[1];
  return rejected(`${said}; ${advice ?? `change the request, or choose another model than ${model}`}.`);
}

export type Adjustment =
  | { kind: "quirk"; quirk: Quirk }
  | { kind: "fallback_protocol" }
  /** Reasoning is bound to the account and to all that came before it: a summary, or a new tool or key, voids it. */
  | { kind: "drop_reasoning" }
  | { kind: "drop_tool"; name: string; reason: string };

/** The changes to a request that might get it past this error. `tools` names the tools that it carried. */
export function listAdjustments(error: unknown, endpoint: Endpoint, tools: readonly string[]): Adjustment[] {
  const serverError = findServerError(error);
  if (!serverError) return [];
  const { status, detail, kind } = parseServerError(serverError);
  if ([401, 402, 403, 429].includes(status)) return [];
  const words = firstChars(`${kind} ${detail}`, 4000);
  const adjustments: Adjustment[] = [];
  if (STALE_REASONING.test(words)) adjustments.push({ kind: "drop_reasoning" });
  const lacksResponses = [404, 405, 501].includes(status) || LACKS_RESPONSES.test(words);
  if (endpoint.protocol === "chat" ? WANTS_RESPONSES.test(words) : lacksResponses) {
    adjustments.push({ kind: "fallback_protocol" });
  }
  const position = /(?:function_?declarations|tools)[.[](\d+)(?!.*declarations)/is.exec(words)?.[1];
  const name = /(?:function|tool) ['"`]([\w-]+)/i.exec(words)?.[1] ?? tools[Number(position)];
  if (name && tools.includes(name) && /schema|parameters/i.test(words)) {
    adjustments.push({ kind: "drop_tool", name, reason: `the provider refused it (${quote(endpoint, detail)})` });
  }
  const quirks = (Object.keys(QUIRKS) as Quirk[]).filter((quirk) => QUIRKS[quirk].test(words));
  return [...adjustments, ...quirks.map((quirk) => ({ kind: "quirk", quirk }) as const)];
}

export function listCauses(error: unknown): Error[] {
  const causes: Error[] = [];
  for (let cause = error; cause instanceof Error && causes.length < 8; cause = cause.cause) causes.push(cause);
  return causes;
}

function parseServerError({ message, response }: ServerError) {
  const { detail, kind, code } = parseErrorBody(message);
  // Gateways and local servers put the status of a failed stream in its code.
  const implied = /^[45]\d\d$/.test(code)
    ? Number(code)
    : STATUS_OF_KIND.find(([kinds]) => kinds.test(kind || detail))?.[1];
  const { status = implied ?? 500, headers = {} } = response ?? {};
  return { status, isInStream: !response, headers, detail, kind };
}

/** `detail` is the server's message, and `kind` its codes and types, separated by spaces. */
function parseErrorBody(text: string): { detail: string; kind: string; code: string } {
  // Gemini wraps its error in a list.
  const [outer] = [pruneJson(tryParseJson(text), LIMITS.executions.jsonDepth)].flat();
  const inner = isJsonObject(outer) ? (outer.error ?? outer) : outer;
  const { message, code, type, metadata }: Record<string, unknown> = isJsonObject(inner) ? inner : { message: inner };
  // OpenRouter's own message says only that the provider failed.
  const raw = isJsonObject(metadata) && (metadata.raw ?? metadata.reasons);
  const cause = raw ? parseErrorBody(typeof raw === "string" ? raw : JSON.stringify(raw)) : undefined;
  const own = firstChars(typeof message === "string" ? message : text, MAX_DETAIL_CHARS) || "no reason given";
  const kind = [code, type, cause?.kind].filter(Boolean).join(" ");
  return { detail: cause ? `${own}: ${cause.detail}` : own, kind, code: String(code) };
}

/** A short one is left to the backoff, or every attempt could be spent in a second. */
function findLongWait({ message, response }: ServerError): number | undefined {
  const waitMs = findRateLimitWait(response?.headers ?? {}, firstChars(message, MAX_DETAIL_CHARS), Date.now()) ?? 0;
  return waitMs >= LIMITS.models.longWaitMs ? waitMs : undefined;
}

export function parseRetryAfter(headers: IncomingHttpHeaders, nowMs: number): number | undefined {
  const numberIn = (name: string): number => Number(String(headers[name]).trim() || Number.NaN);
  const untilDate = Date.parse(headers["retry-after"] ?? "") - nowMs;
  const waitMs = [numberIn("retry-after-ms"), numberIn("retry-after") * 1000, untilDate].find(Number.isFinite);
  return waitMs === undefined ? undefined : Math.max(0, Math.ceil(waitMs));
}

/** The SDK wraps what its `fetch` throws. */
const findServerError = (error: unknown) => listCauses(error).find((cause) => cause instanceof ServerError);

const quote = (endpoint: Endpoint, text: string): string =>
  firstChars(hideSecrets(endpoint, text).replace(/\s+/g, " ").trim(), LIMITS.models.errorChars).replace(/\.$/, "");

export const rejected = (message: string): HoldfastError => new HoldfastError("model_rejected", message);

export const replyTooLong = ({ baseUrl }: Endpoint): HoldfastError =>
  rejected(
    `${new URL(baseUrl).host} sent a reply of over ${formatBytes(LIMITS.models.streamBytes)}; set an output limit on that server.`,
  );
