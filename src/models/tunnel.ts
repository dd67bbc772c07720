import type { Dispatcher } from "undici";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import type { Answer, Posting } from "./transport.js";

/** The HTTP proxy through which a model's address is reached. */
export interface Tunnel {
  url: string;
  variable: string;
}

const LOOPBACK = /^((.*\.)?localhost|127(\.\d+){3}|\[::1\])$/;

/** As in curl, the lower-case spelling wins. */
function settingOf(environment: Environment, name: string): { variable: string; value: string } | undefined {
  return [name.toLowerCase(), name]
    .map((variable) => ({ variable, value: environment[variable]?.trim() ?? "" }))
    .find(({ value }) => value);
}

function isExempt({ hostname, port, protocol }: URL, list: string): boolean {
  const names = [hostname, `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`];
  return list
    .toLowerCase()
    .split(/[\s,]+/)
    .map((entry) => entry.replace(/^\*?\./, ""))
    .some((entry) => entry === "*" || (entry && names.some((name) => `.${name}`.endsWith(`.${entry}`))));
}

export function tunnelTo(address: string, environment: Environment): Tunnel | undefined {
  const target = new URL(address);
  const setting = settingOf(environment, target.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY");
  if (!setting || LOOPBACK.test(target.hostname)) return undefined;
  if (isExempt(target, settingOf(environment, "NO_PROXY")?.value ?? "")) return undefined;

  const { variable, value } = setting;
  const url = value.includes("://") ? value : `http://${value}`;
  if (URL.canParse(url) && /^https?:/i.test(url)) return { url, variable };
  // The value is not quoted: it may hold a password.
  throw new HoldfastError(
    "invalid_config",
    `${variable} is not the address of an HTTP proxy; write http://<host>:<port>, or list ${target.hostname} in NO_PROXY.`,
  );
}

/** One for each proxy, so that its connections are used again. */
const dispatchers = new Map<string, Dispatcher>();

export async function postThrough({ url, variable }: Tunnel, target: URL, posting: Posting): Promise<Answer> {
  const { default: undici } = await import("undici");
  const dispatcher = dispatchers.get(url) ?? new undici.ProxyAgent(url);
  dispatchers.set(url, dispatcher);
  try {
    // The caller decides how long a silence may be.
    const options = { ...posting, dispatcher, method: "POST", headersTimeout: 0, bodyTimeout: 0 } as const;
    const { statusCode: status, headers, body } = await undici.request(target, options);
    return { status, headers, body: body.on("error", () => {}) };
  } catch (error) {
    const status = refusalIn(error);
    if (!status?.startsWith("4")) throw error;
    throw new HoldfastError(
      "model_rejected",
      `The proxy ${new URL(url).host} answered ${status} when asked for ${target.host}; check ${variable}, with its user name and password.`,
    );
  }
}

function refusalIn(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  return /^Proxy response \((\d+)\)/.exec(error.message)?.[1] ?? refusalIn(error.cause);
}
