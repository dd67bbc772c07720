import type { Dispatcher } from "undici";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";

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

/** Uses the package's own `fetch`, since Node's takes only the dispatchers of the version that it embeds. */
export async function fetchThrough({ url, variable }: Tunnel, input: string | URL | Request, init: RequestInit) {
  const { default: undici } = await import("undici");
  const dispatcher = dispatchers.get(url) ?? new undici.ProxyAgent(url);
  dispatchers.set(url, dispatcher);
  try {
    const options = { ...init, dispatcher } as Parameters<typeof undici.fetch>[1];
    const { body, status, statusText, headers } = await undici.fetch(String(input), options);
    return new Response(body as ReadableStream | null, { status, statusText, headers: [...headers] });
  } catch (error) {
    const status = refusalIn(error);
    if (!status?.startsWith("4")) throw error;
    throw new HoldfastError(
      "model_rejected",
      `The proxy ${new URL(url).host} answered ${status} when asked for ${new URL(String(input)).host}; check ${variable}, with its user name and password.`,
    );
  }
}

function refusalIn(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  return /^Proxy response \((\d+)\)/.exec(error.message)?.[1] ?? refusalIn(error.cause);
}
