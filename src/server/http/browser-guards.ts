import { isIP } from "node:net";
import type { MiddlewareHandler } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { HoldfastError } from "../../domain/errors.js";

const SELF = ["'self'"];
const NONE = ["'none'"];

export const browserHeaders: MiddlewareHandler = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: [...SELF, "data:"],
    fontSrc: SELF,
    connectSrc: SELF,
    manifestSrc: SELF,
    frameSrc: SELF,
    baseUri: NONE,
    formAction: NONE,
    frameAncestors: NONE,
  },
  xFrameOptions: "DENY",
  // Whether a host speaks only HTTPS is for the proxy in front of it to say.
  strictTransportSecurity: false,
});

const parseUrl = (text: string): URL | undefined => (URL.canParse(text) ? new URL(text) : undefined);
const parseHostName = (host: string): string | undefined => parseUrl(`http://${host}`)?.hostname.replace(/\.$/, "");

/** DNS rebinding needs a name that the attacker controls, so addresses and `localhost` are always safe. */
export function knownHostsOnly(allowedHosts: readonly string[]): MiddlewareHandler {
  const allowed = new Set(["localhost", ...allowedHosts.map(parseHostName)]);
  return (c, next) => {
    const name = parseHostName(c.req.header("host") ?? "");
    if (name !== undefined && (allowed.has(name) || isIP(name.replace(/^\[|\]$/g, "")))) return next();
    throw new HoldfastError(
      "forbidden",
      `This control plane does not answer to the name "${name ?? ""}"; add it to allowed_hosts in the operator's file.`,
    );
  };
}

/** No cookie grants anything, so another site has no credential to borrow. This is the second lock. */
export const sameOriginOnly: MiddlewareHandler = (c, next) => {
  const site = c.req.header("sec-fetch-site");
  const origin = c.req.header("origin");
  const isOwn = site
    ? site === "same-origin" || site === "none"
    : origin === undefined || parseUrl(origin)?.host === c.req.header("host");
  if (isOwn) return next();
  throw new HoldfastError("forbidden", "Pages of other sites cannot call this API; use the control plane's own page.");
};
