import type { ProviderEnvironment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import {
  HEADER_VALUE,
  isUsableAddress,
  listProviders,
  type ModelConfig,
  type Provider,
  type ProviderSettings,
  SHARED_VARIABLE,
} from "../domain/providers.js";
import { firstChars } from "../domain/text.js";

export interface ModelSpec {
  provider: string;
  /** The provider's own name for the model. It may hold colons, as in `qwen3:32b`. */
  name: string;
}

interface ModelChoice {
  requested?: string | undefined;
  providers: ProviderEnvironment;
  config?: ModelConfig | undefined;
  /** Used when neither the request nor `HOLDFAST_MODEL` names a model. */
  fallback?: string | undefined;
  /** A gateway holds the keys, so none is needed here. */
  proxied?: boolean | undefined;
}

export const formatModelId = ({ provider, name }: ModelSpec): string => `${provider}:${name}`;

/** Chooses the model, and checks that it can be called, before anything is created. */
export function resolveModel({ requested, providers, config, fallback, proxied = false }: ModelChoice): ModelSpec {
  const named = [requested, providers.HOLDFAST_MODEL, fallback].find((id) => id?.trim());
  const spec = named ? parseModel(named, config) : defaultModel(providers, config, proxied);
  const provider = findProvider(spec.provider, config);
  if (!proxied) provider.connect(readProviderSettings(spec, provider, providers));
  return spec;
}

/** Refuses a name that no provider could serve. Needs no key. */
export function parseModel(id: string, config?: ModelConfig): ModelSpec {
  const [prefix = "", ...rest] = id.split(":");
  const spec = { provider: prefix.trim().toLowerCase(), name: rest.join(":").trim() };
  findProvider(spec.provider, config, id);
  if (spec.name) return spec;
  throw new HoldfastError("unknown_provider", `The model "${spec.provider}:" has no name; write one after the colon.`);
}

export function findProvider(name: string, config?: ModelConfig, modelId = name): Provider {
  const all = listProviders(config);
  const provider = all.get(name);
  if (provider) return provider;
  throw new HoldfastError(
    "unknown_provider",
    `The model ${JSON.stringify(firstChars(modelId, 200))} names no provider that Holdfast knows; write <provider>:<name> with one of ${[...all.keys()].join(", ")}, or add yours under providers in config.yaml.`,
  );
}

function defaultModel(variables: ProviderEnvironment, config: ModelConfig | undefined, proxied: boolean): ModelSpec {
  const isSet = (name: string): boolean => !SHARED_VARIABLE.test(name) && Boolean(variables[name]?.trim());
  const all = [...listProviders(config)];
  const withDefault = all.filter(([, { defaultModel }]) => defaultModel);
  const [provider, entry] =
    withDefault.find(([, { keys }]) => keys.some(isSet)) ?? (proxied ? withDefault[0] : undefined) ?? [];
  if (provider && entry?.defaultModel) return { provider, name: entry.defaultModel };
  for (const [name, { keys, urls }] of all) {
    const set = [...urls, ...keys].find(isSet);
    if (set)
      throw new HoldfastError("missing_key", `${set} is set, but no model; name one with --model ${name}:<name>.`);
  }
  throw new HoldfastError(
    "missing_key",
    "No model key is set; set ANTHROPIC_API_KEY or OPENAI_API_KEY, name another provider's model with --model, or try `holdfast demo`, which needs none.",
  );
}

/** The key and address that the user gave for a model's provider. A server of their own may need no key. */
export function readProviderSettings(
  spec: ModelSpec,
  { keys, urls, keyless }: Provider,
  variables: ProviderEnvironment,
): ProviderSettings {
  // A file saved with CRLF leaves a carriage return on each value.
  const variable = (name: string | undefined): string | undefined => (name && variables[name]?.trim()) || undefined;
  const [keyVariable, urlVariable] = [keys.find(variable), urls.find(variable)];
  const [key, url] = [variable(keyVariable), variable(urlVariable)];
  if (!key && !url && !keyless) {
    const otherwise = urls[0] ? `, or ${urls[0]} for a server that needs none` : "";
    throw new HoldfastError("missing_key", `The model ${formatModelId(spec)} needs a key; set ${keys[0]}${otherwise}.`);
  }
  if (key && !HEADER_VALUE.test(key)) {
    throw new HoldfastError("invalid_config", `${keyVariable} holds a character that no key has; copy the key again.`);
  }
  if (url) checkAddress(url, `${urlVariable}`);
  return { model: spec.name, key, keyVariable, url, variable };
}

export function checkAddress(address: string, setting: string): void {
  if (isUsableAddress(address)) return;
  throw new HoldfastError(
    "invalid_config",
    `${setting} is not a usable address; give one that starts with http:// or https:// and holds no user name or password.`,
  );
}
