/**
 * Reads the user's package mirrors, and sets each package manager up for a sandbox, where its own configuration is
 * hidden for the tokens in it and its cache cannot be written.
 */
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { stringify as formatIni, parse as parseIni } from "ini";
import { stringify as formatToml, parse as parseToml } from "smol-toml";
import type { Environment } from "../../domain/environment.js";
import type { RegistryGroup } from "../../domain/hosts.js";
import { isJsonObject } from "../../domain/json.js";
import { tryOrUndefined } from "../../os/files.js";
import { findOnPath } from "../../os/programs.js";

export interface RegistryContext {
  environment: Environment;
  userHome: string;
  /** The text of one of the user's files. Empty if it is missing, or if the agent could have written it. */
  read(path: string): string;
  /** Shows this content to commands, and returns its path there. */
  provide(name: string, content: string): string;
  /** The path at which commands find the certificates of this file. */
  showCertificates(path: string): string;
  /** Where commands can write, as they see it. */
  cacheDir: string;
}

export interface RegistrySetup {
  /** Text that holds the mirrors' URLs. */
  mirrors: (string | undefined)[];
  variables?: Record<string, string | undefined>;
  /** Provided files, by the path at which a tool insists on finding them. */
  links?: Record<string, string>;
  /** The user's files that hold a token. */
  hidden?: string[];
  /** The user's proxy, where it is set in this tool's configuration. */
  proxy?: string | undefined;
}

const USER_INFO = /(?<=:\/\/)[^\s/]*@/g;

export const removeUserInfo = (text: string): string => text.replace(USER_INFO, "");

const hasUserInfo = (text: string): boolean => removeUserInfo(text) !== text;
const asTable = (value: unknown): Record<string, unknown> => (isJsonObject(value) ? value : {});
const asText = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);
const withoutComments = (text: string): string => text.replace(/^\s*[#;].*|<!--[\s\S]*?-->/gm, "");
const findAll = (text: string, pattern: RegExp): string[] => withoutComments(text).match(pattern) ?? [];

function npm({ environment, userHome, read, provide, showCertificates, cacheDir }: RegistryContext): RegistrySetup {
  const variable = (name: string) =>
    environment[`npm_config_${name}`] ?? environment[`NPM_CONFIG_${name.toUpperCase()}`];
  const node = tryOrUndefined(() => realpathSync(findOnPath("node", environment) ?? "/usr/bin/node"));
  const userConfig = variable("userconfig") ?? join(userHome, ".npmrc");
  const files = ["/etc/npmrc", ...(node ? [join(node, "../../etc/npmrc")] : []), userConfig];
  const config: Record<string, unknown> = Object.assign({}, ...files.map((path) => parseIni(read(path))));

  const expand = (text: string) => text.replace(/\$\{(\w+)\??\}/g, (_, name: string) => environment[name] ?? "");
  const settings = Object.entries(config).flatMap(([key, value]): [string, unknown][] => {
    if (/^(@.+:)?registry$/.test(key)) return [[key, removeUserInfo(expand(String(value)))]];
    if (key === "cafile") return [[key, showCertificates(expand(String(value)).replace(/^~(?=\/)/, userHome))]];
    // A switch cannot be a token, and one such as ignore-scripts must not be lost.
    return typeof value === "boolean" || ["ca", "nodedir", "save-prefix"].includes(key) ? [[key, value]] : [];
  });
  const npmrc = provide("npmrc", formatIni(Object.fromEntries(settings)));
  const proxy = asText(config["https-proxy"]) ?? asText(config.proxy);
  const yarnrc = read(join(userHome, ".yarnrc.yml"));
  const yarnServer = environment.YARN_NPM_REGISTRY_SERVER ?? /^npmRegistryServer:\s*["']?([^\s"']+)/m.exec(yarnrc)?.[1];
  return {
    mirrors: [
      ...settings.flatMap(([key, value]) => (key.endsWith("registry") ? String(value) : [])),
      ...[variable("registry"), environment.COREPACK_NPM_REGISTRY, environment.YARN_REGISTRY, yarnServer],
      ...findAll(read(join(userHome, ".yarnrc")), /^"?(@.+:)?registry\b.*/gm),
    ],
    variables: {
      npm_config_userconfig: npmrc,
      NPM_CONFIG_USERCONFIG: npmrc,
      YARN_NPM_REGISTRY_SERVER: yarnServer,
      YARN_GLOBAL_FOLDER: join(cacheDir, "yarn-global"),
      // Yarn runs packages from its cache, which must therefore be in the workspace to serve the user afterwards.
      YARN_ENABLE_GLOBAL_CACHE: "false",
      BUN_INSTALL_CACHE_DIR: join(cacheDir, "bun"),
      PNPM_HOME: join(cacheDir, "pnpm"),
    },
    proxy: proxy && expand(proxy),
    hidden: files.filter((path) => /_auth|_password/.test(read(path)) || hasUserInfo(read(path))),
  };
}

function pypi({ environment, userHome, read, showCertificates }: RegistryContext): RegistrySetup {
  const inHome = [".pip", ".config/pip", "Library/Application Support/pip"].map((dir) =>
    join(userHome, dir, "pip.conf"),
  );
  const files = ["/etc/pip.conf", ...inHome, ...(environment.PIP_CONFIG_FILE ? [environment.PIP_CONFIG_FILE] : [])];
  const sections = files.flatMap((path) => {
    // Python's format continues a value on indented lines, and takes a colon for the equals sign.
    const text = withoutComments(read(path)).replace(/\n[ \t]+(?![\w-]+\s*=)(?=\S)/g, " ");
    const { global, install } = parseIni(
      text.replace(/^([\w-]+)\s*[:=]/gm, (_, key) => `${key.replaceAll("_", "-")}=`),
    );
    return [asTable(global), asTable(install)];
  });
  const setting = (key: string): string | undefined =>
    environment[`PIP_${key.toUpperCase().replaceAll("-", "_")}`] ?? asText(sections.findLast((one) => one[key])?.[key]);
  const [index, extra, cert] = ["index-url", "extra-index-url", "cert"].map(setting);
  const uvFile = join(userHome, ".config/uv/uv.toml");
  const uvIndexes = findAll(read(uvFile), /^\s*((extra-)?index-)?url\s*=.*/gm);
  return {
    mirrors: [index, extra, environment.UV_DEFAULT_INDEX, environment.UV_INDEX_URL, environment.UV_INDEX, ...uvIndexes],
    variables: {
      PIP_INDEX_URL: index,
      PIP_EXTRA_INDEX_URL: extra,
      PIP_TRUSTED_HOST: setting("trusted-host"),
      PIP_CERT: cert && showCertificates(cert),
    },
    hidden: [...files, uvFile].filter((path) => hasUserInfo(read(path))),
  };
}

function cargo({ environment, userHome, read, provide, showCertificates, cacheDir }: RegistryContext): RegistrySetup {
  const files = ["config", "config.toml"].map((name) => join(environment.CARGO_HOME ?? join(userHome, ".cargo"), name));
  const config = tryOrUndefined(() => parseToml(removeUserInfo(files.map(read).find(Boolean) ?? ""))) ?? {};
  const { env: _variables, registry: _tokens, registries, http, ...rest } = config;
  const indexes = Object.entries(asTable(registries)).map(([name, one]) => [name, asText(asTable(one).index)] as const);
  const cainfo = asText(asTable(http).cainfo);
  const shown = {
    ...rest,
    registries: Object.fromEntries(indexes.map(([name, index]) => [name, { index }])),
    http: { cainfo: cainfo && showCertificates(cainfo) },
  };
  const sources = Object.values(asTable(config.source)).map((source) => asText(asTable(source).registry));
  return {
    mirrors: [...sources, ...indexes.map(([, index]) => index)],
    variables: { CARGO_HOME: join(cacheDir, "cargo") },
    links: files.some(read) ? { [join(cacheDir, "cargo/config.toml")]: provide("cargo.toml", formatToml(shown)) } : {},
    hidden: files.filter((path) => /\btoken\s*=/.test(read(path)) || hasUserInfo(read(path))),
  };
}

function go({ environment, userHome, read, cacheDir }: RegistryContext): RegistrySetup {
  const files = [".config", "Library/Application Support"].map((dir) => join(userHome, dir, "go/env"));
  const text = files.map(read).join("\n");
  const setting = (name: string) => environment[name] ?? new RegExp(`^${name}=(.*)`, "m").exec(text)?.[1];
  const passed = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOSUMDB"].map((name) => [name, setting(name)]);
  return {
    mirrors: [setting("GOPROXY"), setting("GOSUMDB")],
    variables: {
      ...Object.fromEntries(passed),
      GOPATH: join(cacheDir, "go"),
      GOMODCACHE: join(cacheDir, "go/pkg/mod"),
      // Go's read-only directories would stop the session's deletion.
      GOFLAGS: `${setting("GOFLAGS") ?? ""} -modcacherw`.trim(),
    },
    hidden: files.filter((path) => hasUserInfo(read(path))),
  };
}

function maven({ environment, userHome, read, provide, cacheDir }: RegistryContext): RegistrySetup {
  const mirrors = findAll(removeUserInfo(read(join(userHome, ".m2/settings.xml"))), /<mirror>[\s\S]*?<\/mirror>/g);
  const home = join(cacheDir, "maven");
  const settings = `<settings><mirrors>${mirrors.join("")}</mirrors></settings>\n`;
  return {
    mirrors: mirrors.flatMap((mirror) => findAll(mirror, /<url>[^<]*/g)),
    variables: {
      MAVEN_OPTS: `${environment.MAVEN_OPTS ?? ""} -Duser.home=${home}`.trim(),
      MAVEN_USER_HOME: join(home, ".m2"),
      GRADLE_USER_HOME: join(cacheDir, "gradle"),
    },
    links: mirrors.length > 0 ? { [join(home, ".m2/settings.xml")]: provide("maven.xml", settings) } : {},
  };
}

const rubygems = ({ userHome, read, cacheDir }: RegistryContext): RegistrySetup => ({
  mirrors: [
    ...findAll(read(join(userHome, ".gemrc")), /^\s*- .*/gm),
    ...findAll(read(join(userHome, ".bundle/config")), /(?<=^BUNDLE_MIRROR__\S+ ).*/gm),
  ],
  variables: { BUNDLE_USER_CACHE: join(cacheDir, "bundle"), GEM_SPEC_CACHE: join(cacheDir, "gem-specs") },
});

const nuget = ({ userHome, read, cacheDir }: RegistryContext): RegistrySetup => ({
  mirrors: findAll(read(join(userHome, ".nuget/NuGet/NuGet.Config")), /<packageSources>[\s\S]*?<\/packageSources>/g),
  variables: { NUGET_PACKAGES: join(cacheDir, "nuget"), NUGET_HTTP_CACHE_PATH: join(cacheDir, "nuget-http") },
});

const composer = ({ userHome, read, cacheDir }: RegistryContext): RegistrySetup => ({
  mirrors: [".config/composer", ".composer"].flatMap((dir) =>
    findAll(read(join(userHome, dir, "config.json")).replaceAll("\\/", "/"), /"url"\s*:\s*"[^"]*/g),
  ),
  variables: { COMPOSER_CACHE_DIR: join(cacheDir, "composer") },
});

export const REGISTRY_SETUPS: Record<RegistryGroup, (context: RegistryContext) => RegistrySetup> = {
  npm,
  pypi,
  cargo,
  go,
  maven,
  rubygems,
  nuget,
  composer,
};
