import { isIP } from "node:net";

/** `wide` for rules that hold or deny, which also catch other ports, schemes and spellings. */
export type UrlPattern = (url: URL, wide: boolean) => boolean;

export const urlOf = (text: string): URL | undefined => (URL.canParse(text) ? new URL(text) : undefined);

const hostOf = (url: URL): string => url.hostname.replace(/\.$/, "");

const isPublicName = (host: string): boolean =>
  host.includes(".") && !isIP(host) && !/\.(?:localhost|local|internal)$/.test(host);

const loosely = (path: string): string =>
  path
    .replace(/%([0-7][0-9a-f])/gi, (_escape, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))
    .replace(/\/+/g, "/")
    .toLowerCase();

const isUnder = (path: string, prefix: string): boolean => `${path}/`.startsWith(prefix.replace(/\/?$/, "/"));

/** Reads `*`, or `[scheme://][*.]host[:port][/path]`. */
export function urlPatternOf(text: string): UrlPattern | undefined {
  if (text === "*") return (url, wide) => wide || isPublicName(hostOf(url));
  const [, scheme, wildcard, rest = ""] = /^(?:(https?):\/\/)?(\*\.)?(.*)$/is.exec(text) ?? [];
  const base = /[*\s?#@]|:\/\//.test(rest) ? undefined : urlOf(`${scheme ?? "https"}://${rest}`);
  if (!base) return undefined;
  const port = /^[^/]*:(\d+)(?:\/|$)/.exec(rest)?.[1];

  return (url, wide) => {
    if (wildcard ? !hostOf(url).endsWith(`.${hostOf(base)}`) : hostOf(url) !== hostOf(base)) return false;
    const usualPort = url.protocol === "https:" ? "443" : "80";
    const samePort = (url.port || usualPort) === (port ?? usualPort);
    if (wide) return (samePort || !port) && isUnder(loosely(url.pathname), loosely(base.pathname));
    // Some servers decode these into a step out of the allowed path.
    if (base.pathname !== "/" && /%2f|%5c|%25|;/i.test(url.pathname)) return false;
    return samePort && (!scheme || url.protocol === base.protocol) && isUnder(url.pathname, base.pathname);
  };
}
