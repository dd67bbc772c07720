// Not undici's `EnvHttpProxyAgent`: that is experimental, proxies loopback, and matches no subdomain in `NO_PROXY`.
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
