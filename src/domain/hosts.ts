// The entries of `sandbox.hosts`: what they may say, and which connections they cover.

/** The public hosts of each package manager. A group also stands for the mirrors that the user has configured. */
export const REGISTRY_GROUPS = {
  npm: ["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "npm.jsr.io", "jsr.io", "nodejs.org"],
  pypi: ["pypi.org", "files.pythonhosted.org"],
  cargo: ["crates.io", "index.crates.io", "static.crates.io"],
  go: ["proxy.golang.org", "sum.golang.org"],
  maven: ["repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"],
  rubygems: ["rubygems.org", "index.rubygems.org"],
  nuget: ["api.nuget.org", "globalcdn.nuget.org"],
  composer: ["packagist.org", "repo.packagist.org"],
} as const;

export type RegistryGroup = keyof typeof REGISTRY_GROUPS;

/** Stands for every group of `REGISTRY_GROUPS`. */
export const ALL_REGISTRIES = "registries";

/** Not among the registries, since anyone can receive data there. */
const GITHUB = ["github.com", "api.github.com", "codeload.github.com", "*.githubusercontent.com"];

const HOST_GROUPS = new Map<string, readonly string[]>([
  [ALL_REGISTRIES, Object.values(REGISTRY_GROUPS).flat()],
  ...Object.entries(REGISTRY_GROUPS),
  ["github", GITHUB],
]);

const WEB_PORTS = [80, 443];
const HOST_CHARS = 253;
const ENTRY = /^(\*\.)?(\[[\da-f:.]+\]|[^\s/\\?#@:*%[\]]+)(?::(\d{1,5}))?$/i;

export interface HostPattern {
  /** As `normalizeHost` spells it. */
  host: string;
  /** It covers the names below `host`, and not `host` itself. */
  isWildcard: boolean;
  /** Without one, 80 and 443. */
  port?: number | undefined;
}

export interface HostRule extends HostPattern {
  /** Only what the user named exactly may lead to a private address. */
  mayBePrivate: boolean;
}

/** The one spelling of a name or address: lower case, punycode, dotted decimal, and IPv6 in brackets. */
export function normalizeHost(text: string): string | undefined {
  if (!URL.canParse(`http://${text}`)) return undefined;
  const host = new URL(`http://${text}`).hostname.replace(/\.$/, "");
  return host.length <= HOST_CHARS && /^(?:\[.+\]|[\w-]+(?:\.[\w-]+)*)$/.test(host) ? host : undefined;
}

const isAddress = (host: string): boolean => /^(?:\[|[\d.]+$)/.test(host);

/** Reads `name`, `*.name` or an address, each with an optional `:port`. */
export function parseHostPattern(text: string): HostPattern | undefined {
  const [, star, name = "", digits] = ENTRY.exec(text) ?? [];
  const host = normalizeHost(name);
  const port = digits === undefined ? undefined : Number(digits);
  if (!host || port === 0 || (port ?? 0) > 65_535) return undefined;
  if (star && isAddress(host)) return undefined;
  // A bare word is more likely a misspelt group than a host.
  if (!star && !isAddress(host) && !host.includes(".") && port === undefined) return undefined;
  return { host, isWildcard: star !== undefined, port };
}

export const formatHostPattern = ({ host, isWildcard, port }: HostPattern): string =>
  `${isWildcard ? "*." : ""}${host}${port === undefined ? "" : `:${port}`}`;

/** The shortest entry that covers a connection. */
export const suggestEntry = (host: string, port: number): string =>
  WEB_PORTS.includes(port) && host.includes(".") ? host : `${host}:${port}`;

export const HOST_GROUP_NAMES = [...HOST_GROUPS.keys()];

export const isHostEntry = (text: string): boolean =>
  HOST_GROUPS.has(text.toLowerCase()) || parseHostPattern(text) !== undefined;

/** The registry groups that these entries name. */
export function listRegistryGroups(entries: readonly string[]): RegistryGroup[] {
  const named = new Set(entries.map((entry) => entry.toLowerCase()));
  const groups = Object.keys(REGISTRY_GROUPS) as RegistryGroup[];
  return groups.filter((group) => named.has(group) || named.has(ALL_REGISTRIES));
}

export function compileHostRules(entries: readonly string[]): HostRule[] {
  return entries.flatMap((entry) => {
    const group = HOST_GROUPS.get(entry.toLowerCase());
    const patterns = (group ?? [entry]).flatMap((text) => parseHostPattern(text) ?? []);
    return patterns.map((pattern) => ({ ...pattern, mayBePrivate: !group && !pattern.isWildcard }));
  });
}

export const listPorts = ({ port }: HostPattern): number[] => (port === undefined ? WEB_PORTS : [port]);

/** `host` must be normalized. */
export const coversHost = (pattern: HostPattern, host: string, port: number): boolean =>
  listPorts(pattern).includes(port) &&
  (pattern.isWildcard ? !isAddress(host) && host.endsWith(`.${pattern.host}`) : host === pattern.host);
