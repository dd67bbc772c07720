// Reads the user's proxy variables, for model requests and for the sandbox's proxy alike.
import type { Environment } from "./environment.js";

/** As in curl, the lower-case spelling wins. */
export function readProxyVariable(
  environment: Environment,
  name: string,
): { variable: string; value: string } | undefined {
  return [name.toLowerCase(), name]
    .map((variable) => ({ variable, value: environment[variable]?.trim() ?? "" }))
    .find(({ value }) => value);
}

/** Unescaped, the backslash in `DOMAIN\user:password@proxy` would make a URL whose host is the domain. */
export function toProxyUrl(value: string): string {
  const url = value.includes("://") ? value : `http://${value}`;
  return url.replace(/(?<=:\/\/)[^/]*@/, (userInfo) => userInfo.replace(/[\\#?]/g, encodeURIComponent));
}

export const listProxyExemptions = (environment: Environment): string[] =>
  readProxyVariable(environment, "NO_PROXY")
    ?.value.toLowerCase()
    .split(/[\s,]+/) ?? [];

/** Whether NO_PROXY has `*`, or names the host or a domain above it. */
export function isExemptFromProxy(host: string, port: number, environment: Environment): boolean {
  const names = [host, `${host}:${port}`];
  return listProxyExemptions(environment)
    .map((entry) => entry.replace(/^\*?\./, ""))
    .some((entry) => entry === "*" || (entry && names.some((name) => `.${name}`.endsWith(`.${entry}`))));
}
