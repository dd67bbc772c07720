import { listProviders, listVariables, type ModelConfig, parseHeaders, SHARED_VARIABLE } from "./providers.js";

export type Environment = Readonly<Record<string, string | undefined>>;

const providerVariables = (config?: ModelConfig): string[] => [
  "HOLDFAST_MODEL",
  ...[...listProviders(config).values()].flatMap(listVariables),
  "CURSOR_API_KEY",
];

/** The built-in variables that choose and unlock a model. They reach the model client and never a command. */
export const PROVIDER_VARIABLES: readonly string[] = providerVariables();

const inEitherCase = (names: string): string[] => names.split(" ").flatMap((name) => [name, name.toLowerCase()]);

/** A model's come from the same side as its key. */
export const PROXY_VARIABLES = inEitherCase("HTTPS_PROXY HTTP_PROXY ALL_PROXY NO_PROXY");

/** Each names a file or a directory of certificate authorities. */
export const CERTIFICATE_VARIABLES = [
  "NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO GIT_SSL_CAPATH",
  "NPM_CONFIG_CAFILE PIP_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE NIX_SSL_CERT_FILE DENO_CERT HTTPLIB2_CA_CERTS",
  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
].flatMap(inEitherCase);

/** Each names a package mirror, or the place where one is configured. */
export const MIRROR_VARIABLES = [
  ...inEitherCase("NPM_CONFIG_REGISTRY NPM_CONFIG_USERCONFIG"),
  ..."COREPACK_NPM_REGISTRY YARN_REGISTRY YARN_NPM_REGISTRY_SERVER CARGO_HOME".split(" "),
  ..."PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_CONFIG_FILE".split(" "),
  ..."UV_DEFAULT_INDEX UV_INDEX_URL UV_INDEX GOPROXY GOSUMDB GOPRIVATE GONOSUMDB".split(" "),
];

/** Each says who makes a commit, or where that is written. */
const GIT_IDENTITY_VARIABLES =
  "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL GIT_CONFIG_GLOBAL".split(" ");

/** The only variables that a command inherits. */
export const COMMAND_VARIABLES: readonly string[] = [
  "PATH",
  "HOME",
  "USER",
  "LOGNAME",
  "LANG",
  "LC_ALL",
  "LC_CTYPE",
  "TZ",
  "TMPDIR",
  "SSH_AUTH_SOCK",
  "VIRTUAL_ENV",
  "JAVA_HOME",
  "XDG_CONFIG_HOME",
  ...GIT_IDENTITY_VARIABLES,
  ...PROXY_VARIABLES,
  ...CERTIFICATE_VARIABLES,
  ...MIRROR_VARIABLES,
];

export type ProviderEnvironment = Environment;

export function pickVariables(environment: Environment, names: readonly string[]): Record<string, string> {
  return Object.fromEntries(names.flatMap((name) => (environment[name] ? [[name, environment[name]]] : [])));
}

/** What a run takes along from the shell that it was started in. */
export function pickLaunchEnvironment(environment: Environment, config?: ModelConfig): Record<string, string> {
  return pickVariables(environment, [...providerVariables(config), ...COMMAND_VARIABLES]);
}

/**
 * Keys and addresses come from one side only, so that a caller cannot aim the worker's key at a server of theirs.
 * `models` are those that the run names.
 */
export function pickProviderEnvironment(
  launch: Environment,
  worker: Environment,
  { config, models = [] }: { config?: ModelConfig; models?: (string | undefined)[] } = {},
): ProviderEnvironment {
  const named = [...models, launch.HOLDFAST_MODEL ?? worker.HOLDFAST_MODEL].map((id) => id?.split(":")[0]?.trim());
  const providers = [...listProviders(config)].map(([name, provider]) => {
    const isNamed = named.some((other) => other?.toLowerCase() === name);
    const counts = (variable: string): boolean => isNamed || !SHARED_VARIABLE.test(variable);
    const { keys, urls, keyless } = provider;
    const all = listVariables(provider);
    return {
      // A stray region or project id must not take the worker's keys away.
      sideChoosing: (keyless ? all : [...keys, ...urls]).filter(counts),
      // A key can choose its provider's default model, and must then go to the region and address set beside it.
      taken: (side: Environment) => (keys.some((key) => counts(key) && side[key]) ? all : all.filter(counts)),
    };
  });
  const access = ["CURSOR_API_KEY", ...providers.flatMap(({ sideChoosing }) => sideChoosing)];
  const side = access.some((name) => launch[name]) ? launch : worker;
  const names = [
    "HOLDFAST_MODEL",
    "CURSOR_API_KEY",
    ...providers.flatMap(({ taken }) => taken(side)),
    ...PROXY_VARIABLES,
  ];
  return { ...pickVariables(side, names), ...pickVariables(launch, ["HOLDFAST_MODEL"]) };
}

/** Local servers take any key, and people give them words such as `test`. */
const MIN_KEY_CHARS = 8;

const isSecretHeader = (name: string, value: string): boolean =>
  /auth|key|token|secret|password|cookie|credential|signature/i.test(name) ||
  (!/^anthropic-/i.test(name) && /^(\w+ )?(?=\S*\d)[\w+/=.-]{20,}$/.test(value));

/** The keys, tokens and secret headers with which models are called, by the name to show in their place. */
export function providerSecrets(variables: ProviderEnvironment, config: ModelConfig = {}): Record<string, string> {
  const keys = [...listProviders(config).values()].flatMap((provider) => provider.keys);
  const given = Object.entries(variables).map(([name, value = ""]) => [name, value] as const);
  const headers = [
    ...given.filter(([name]) => name.endsWith("_HEADERS")).map(([name, lines]) => [name, parseHeaders(lines)] as const),
    ...Object.entries(config.providers ?? {}).map(([name, { headers = {} }]) => [name, headers] as const),
  ].flatMap(([source, all]) =>
    Object.entries(all)
      .filter(([name, value]) => isSecretHeader(name, value))
      .map(([name, value]) => [`${source}.${name}`, value.replace(/^(Bearer|Basic) +/i, "")] as const),
  );
  const secrets = [...given.filter(([name]) => keys.includes(name) || /_(API_KEY|TOKEN)$/.test(name)), ...headers];
  return Object.fromEntries(secrets.filter(([, value]) => value.trim().length >= MIN_KEY_CHARS));
}

/** A proxy may be given without its scheme, and a password may hold an unescaped `@`. */
const USER_INFO = /(?:^|:\/\/)([^\s/:]*)(?::([^\s/]*))?@/g;

/** The passwords inside proxy and mirror URLs, in each form that a program may print, by the name to show instead. */
export function findUrlPasswords(environment: Environment): Record<string, string> {
  const found = new Map<string, string>();
  for (const name of [...PROXY_VARIABLES, ...MIRROR_VARIABLES]) {
    const spellings = [...(environment[name] ?? "").matchAll(USER_INFO)].flatMap(([, user = "", password]) => {
      // Without a password, the user is a token. The pair is what Basic authentication encodes.
      const secrets = password ? [password, `${user}:${password}`] : user.length >= MIN_KEY_CHARS ? [user] : [];
      return secrets.flatMap((secret) => [secret, decodePercents(secret)]);
    });
    for (const [index, spelling] of [...new Set(spellings)].entries())
      if (!found.has(spelling)) found.set(spelling, `${name}.password${index || ""}`);
  }
  return Object.fromEntries([...found].map(([spelling, name]) => [name, spelling]));
}

function decodePercents(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** The launching shell's variables where it sent its PATH, and otherwise the worker's. */
export function pickCommandEnvironment(launch: Environment, worker: Environment): Record<string, string> {
  return pickVariables(launch.PATH ? { HOME: worker.HOME, ...launch } : worker, COMMAND_VARIABLES);
}
