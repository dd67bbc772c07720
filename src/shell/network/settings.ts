// What a sandboxed command learns of the user's mirrors and certificate authorities, without any token.
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { CERTIFICATE_VARIABLES, MIRROR_VARIABLES, PROXY_VARIABLES, pickVariables } from "../../domain/environment.js";
import { type HostRule, listRegistryGroups, normalizeHost } from "../../domain/hosts.js";
import { computeDigest } from "../../domain/ids.js";
import { LIMITS } from "../../domain/limits.js";
import { isWithin } from "../../domain/paths.js";
import { isFile, replaceFile, tryOrUndefined } from "../../os/files.js";
import { decodeText } from "../../os/text.js";
import { REGISTRY_SETUPS, type RegistryContext, removeUserInfo } from "./registries.js";

const CERTIFICATE = /-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END (?:TRUSTED )?CERTIFICATE-----/g;
/** Every sandbox shows these, and the large bundles are there. */
const SYSTEM_DIRS = ["/etc", "/usr", "/nix", "/opt", "/private/etc"];

const UPSTREAM_VARIABLES = [...PROXY_VARIABLES, "NODE_EXTRA_CA_CERTS"];

export interface SettingsScope {
  hosts: readonly string[];
  environment: Record<string, string>;
  workspaceDir: string;
  /** Where the files are written, and where commands see them. */
  dir: string;
  shownDir: string;
  cacheDir: string;
}

export interface NetworkSettings {
  mirrorRules: HostRule[];
  variables: Record<string, string>;
  links: Record<string, string>;
  /** An empty file in place of each that holds a token. Cargo gives up on one that it cannot read. */
  standIns: { path: string; source: string }[];
  /** For the proxy outside, and never for commands. */
  upstreamVariables: Record<string, string>;
}

export function prepareSettings(scope: SettingsScope): NetworkSettings {
  const { environment, workspaceDir, dir, shownDir, cacheDir } = scope;
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  const isInWorkspace = (path: string) => [path, toRealPath(path) ?? path].some((each) => isWithin(workspaceDir, each));
  const read = (path: string): string => (isAbsolute(path) && !isInWorkspace(path) ? readText(path) : "");

  function provide(name: string, content: string): string {
    const path = join(dir, name);
    if (!existsSync(path) || readText(path) !== content) {
      mkdirSync(dirname(path), { recursive: true });
      replaceFile(path, content);
    }
    return join(shownDir, name);
  }

  /** The file may lie in a hidden place, and may hold a private key too. So its certificates are copied. */
  function showCertificates(path: string): string {
    const real = toRealPath(path);
    if (!isAbsolute(path) || !real || isInWorkspace(path)) return path;
    if (SYSTEM_DIRS.some((root) => isWithin(root, real))) return real;
    const name = `ca-${computeDigest([path]).slice(0, 16)}`;
    const copy = (from: string, to: string) => provide(to, `${read(from).match(CERTIFICATE)?.join("\n") ?? ""}\n`);
    if (isFile(real)) return copy(real, `${name}.pem`);
    for (const file of tryOrUndefined(() => readdirSync(real)) ?? [])
      copy(join(real, file), join(name, basename(file)));
    return join(shownDir, name);
  }

  const userHome = environment.HOME ?? homedir();
  const context: RegistryContext = { environment, userHome, read, provide, showCertificates, cacheDir };
  const setups = listRegistryGroups(scope.hosts).map((group) => REGISTRY_SETUPS[group](context));
  const hidden = setups.flatMap((setup) => setup.hidden ?? []).flatMap((path) => toRealPath(path) ?? []);
  provide("empty", "");
  const proxy = setups.find((setup) => setup.proxy)?.proxy;
  const variables = [
    ...MIRROR_VARIABLES.map((name) => [name, environment[name]]),
    ...CERTIFICATE_VARIABLES.map((name) => [name, environment[name] && showCertificates(environment[name])]),
    ...setups.flatMap((setup) => Object.entries(setup.variables ?? {})),
    ...Object.entries(showGitIdentity(context)),
  ];
  return {
    mirrorRules: setups.flatMap(({ mirrors }) => mirrors.flatMap((text) => toMirrorRules(text ?? ""))),
    variables: Object.fromEntries(variables.flatMap(([name, value]) => (value ? [[name, removeUserInfo(value)]] : []))),
    links: Object.assign({}, ...setups.map(({ links }) => links)),
    upstreamVariables: { ...(proxy && { ALL_PROXY: proxy }), ...pickVariables(environment, UPSTREAM_VARIABLES) },
    standIns: hidden.map((path) => ({ path, source: join(dir, "empty") })),
  };
}

const toRealPath = (path: string): string | undefined => tryOrUndefined(() => realpathSync(path));

/** On Linux the sandbox has a /tmp of its own. Containers and CI keep the user's home there, and commits need a name. */
function showGitIdentity({ environment, userHome, read, provide }: RegistryContext): Record<string, string> {
  const { GIT_CONFIG_GLOBAL: named, XDG_CONFIG_HOME: configHome = join(userHome, ".config") } = environment;
  const files = named ? [named] : [join(configHome, "git/config"), join(userHome, ".gitconfig")];
  if (process.platform !== "linux" || !files.some((path) => isWithin("/tmp", path) && read(path))) return {};
  const sections = files.flatMap(
    (path) => read(path).match(/^[ \t]*\[(?:user|commit)\].*(?:\n(?![ \t]*\[).*)*/gim) ?? [],
  );
  return { GIT_CONFIG_GLOBAL: provide("gitconfig", `${sections.join("\n")}\n`) };
}

function readText(path: string): string {
  const isSmall = tryOrUndefined(() => isFile(path) && statSync(path).size <= LIMITS.sandbox.settingsBytes);
  const text = isSmall ? tryOrUndefined(() => decodeText(readFileSync(path))) : "";
  return text?.replaceAll("\r", "") ?? "";
}

function toMirrorRules(text: string): HostRule[] {
  return (removeUserInfo(text).match(/https?:\/\/[^\s"'<>,|/]+/gi) ?? []).flatMap((origin) => {
    const url = tryOrUndefined(() => new URL(origin));
    const host = url && normalizeHost(url.hostname);
    if (!url || !host) return [];
    return {
      host,
      port: Number(url.port || (url.protocol === "https:" ? 443 : 80)),
      isWildcard: false,
      mayBePrivate: true,
    };
  });
}
