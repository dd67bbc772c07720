// Decides whether a connection may leave the sandbox, and by which way.
import type { LookupAddress } from "node:dns";
import type { Environment } from "../../domain/environment.js";
import { coversHost, type HostRule } from "../../domain/hosts.js";
import { isExemptFromProxy, listProxyExemptions, readProxyVariable, toProxyUrl } from "../../domain/proxy-settings.js";
import { createRangeCheck, isLoopbackHost, isPrivateAddress, stripBrackets } from "./addresses.js";

export interface Target {
  /** As `normalizeHost` spells it. */
  host: string;
  port: number;
  /** A request in plain HTTP, and not a tunnel. */
  isHttp: boolean;
}

export interface RouteContext {
  rules: readonly HostRule[];
  /** The user's proxy variables. */
  environment: Environment;
  /** Resolves to no address where the name has none. */
  resolve(host: string): Promise<LookupAddress[]>;
}

export type Route =
  | { verdict: "unlisted" | "private" }
  | { verdict: "allowed"; upstream: string }
  /** Connect to these and look nothing up again, since a second answer could differ. */
  | { verdict: "allowed"; addresses: LookupAddress[] };

export async function findRoute(target: Target, { rules, environment, resolve }: RouteContext): Promise<Route> {
  const covering = rules.filter((rule) => coversHost(rule, target.host, target.port));
  // Before any lookup, since a query would itself carry data out.
  if (covering.length === 0) return { verdict: "unlisted" };
  const mayBePrivate = covering.some((rule) => rule.mayBePrivate);
  const upstream = findUpstream(target, environment);
  if (upstream && mayBePrivate) return { verdict: "allowed", upstream };

  const addresses = await resolve(stripBrackets(target.host));
  if (!mayBePrivate && addresses.some(({ address }) => isPrivateAddress(address))) return { verdict: "private" };
  // An upstream proxy gets the name: it filters by names, and is often the only one that can resolve them.
  return upstream ? { verdict: "allowed", upstream } : { verdict: "allowed", addresses };
}

/** The URL of the user's own proxy for this target. */
function findUpstream({ host, port, isHttp }: Target, environment: Environment): string | undefined {
  const names = [...(isHttp ? [] : ["HTTPS_PROXY"]), "HTTP_PROXY", "ALL_PROXY"];
  const proxy = names.map((name) => readProxyVariable(environment, name)).find(Boolean);
  if (!proxy || isLoopbackHost(host) || isExemptFromProxy(host, port, environment)) return undefined;
  return createRangeCheck(listProxyExemptions(environment))(stripBrackets(host)) ? undefined : toProxyUrl(proxy.value);
}
