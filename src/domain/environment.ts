export type Environment = Readonly<Record<string, string | undefined>>;

/** Variables that choose and unlock a model. They reach the model client and never a command. */
export const PROVIDER_VARIABLES = [
  "HOLDFAST_MODEL",
  "ANTHROPIC_API_KEY",
  "ANTHROPIC_BASE_URL",
  "OPENAI_API_KEY",
  "OPENAI_BASE_URL",
  "CURSOR_API_KEY",
] as const;

/** How a model is reached. They come from the same side as its key. */
const PROXY_VARIABLES = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"] as const;

/** The only variables that a command inherits. */
export const COMMAND_VARIABLES = [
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
] as const;

export type ProviderEnvironment = Partial<Record<(typeof PROVIDER_VARIABLES | typeof PROXY_VARIABLES)[number], string>>;

export function pickVariables(environment: Environment, names: readonly string[]): Record<string, string> {
  return Object.fromEntries(names.flatMap((name) => (environment[name] ? [[name, environment[name]]] : [])));
}

/** What a run takes along from the shell that it was started in. */
export function launchEnvironmentOf(environment: Environment): Record<string, string> {
  return pickVariables(environment, [...PROVIDER_VARIABLES, ...PROXY_VARIABLES, ...COMMAND_VARIABLES]);
}

/** Keys and addresses come from one side only, so that a caller cannot aim the worker's key at a server of theirs. */
export function providerEnvironmentOf(launch: Environment, worker: Environment): ProviderEnvironment {
  const { HOLDFAST_MODEL: model, ...access } = pickVariables(launch, PROVIDER_VARIABLES);
  const chosen =
    Object.keys(access).length > 0
      ? { ...access, ...pickVariables(launch, PROXY_VARIABLES) }
      : pickVariables(worker, [...PROVIDER_VARIABLES, ...PROXY_VARIABLES]);
  return model ? { ...chosen, HOLDFAST_MODEL: model } : chosen;
}

/** The launching shell's variables where it sent its PATH, and otherwise the worker's. */
export function commandEnvironmentOf(launch: Environment, worker: Environment): Record<string, string> {
  return pickVariables(launch.PATH ? { HOME: worker.HOME, ...launch } : worker, COMMAND_VARIABLES);
}
