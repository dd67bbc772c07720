import type { ProviderEnvironment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { headOf } from "../domain/text.js";

export const PROVIDERS = {
  anthropic: {
    keyVariable: "ANTHROPIC_API_KEY",
    urlVariable: "ANTHROPIC_BASE_URL",
    defaultUrl: "https://api.anthropic.com",
    defaultModel: "claude-sonnet-5-5",
  },
  openai: {
    keyVariable: "OPENAI_API_KEY",
    urlVariable: "OPENAI_BASE_URL",
    defaultUrl: "https://api.openai.com/v1",
    defaultModel: "gpt-6.1-sol",
  },
} as const;

export type Provider = keyof typeof PROVIDERS;

export interface ModelSpec {
  provider: Provider;
  /** The provider's own name for the model. It may hold colons, as in `qwen3:32b`. */
  name: string;
}

interface ModelChoice {
  requested?: string | undefined;
  providers: ProviderEnvironment;
  /** Used when neither the request nor `HOLDFAST_MODEL` names a model. */
  fallback?: string | undefined;
  /** A gateway holds the keys, so none is needed here. */
  proxied?: boolean | undefined;
}

const PROVIDER_NAMES = Object.keys(PROVIDERS) as Provider[];

export const modelIdOf = ({ provider, name }: ModelSpec): string => `${provider}:${name}`;

/** Chooses the model, and checks that it can be called, before anything is created. */
export function resolveModel({ requested, providers, fallback, proxied = false }: ModelChoice): ModelSpec {
  const named = [requested, providers.HOLDFAST_MODEL, fallback].find((id) => id?.trim());
  const spec = named ? parseModel(named) : defaultModel(providers, proxied);
  if (!proxied) accessOf(spec, providers);
  return spec;
}

export function parseModel(id: string): ModelSpec {
  const [prefix = "", ...rest] = id.split(":");
  const provider = PROVIDER_NAMES.find((known) => known === prefix.trim().toLowerCase());
  const name = rest.join(":").trim();
  if (provider && name) return { provider, name };
  const shown = JSON.stringify(headOf(id, 200));
  const fault = provider
    ? `The model ${shown} has no name`
    : `The model ${shown} names no provider that Holdfast knows`;
  throw new HoldfastError(
    "unknown_provider",
    `${fault}; write anthropic:<name> or openai:<name>, and set OPENAI_BASE_URL for any other server that speaks OpenAI's protocol.`,
  );
}

/** Refuses a name that no provider could serve. Needs no key. */
export function checkModelName(id: string): void {
  parseModel(id);
}

function defaultModel(providers: ProviderEnvironment, proxied: boolean): ModelSpec {
  const keyed = PROVIDER_NAMES.find((provider) => providers[PROVIDERS[provider].keyVariable]?.trim());
  const provider = keyed ?? (proxied ? "anthropic" : undefined);
  if (provider) return { provider, name: PROVIDERS[provider].defaultModel };
  const served = PROVIDER_NAMES.find((provider) => providers[PROVIDERS[provider].urlVariable]?.trim());
  throw new HoldfastError(
    "missing_key",
    served
      ? `${PROVIDERS[served].urlVariable} is set without a key or a model; set ${PROVIDERS[served].keyVariable}, or name the server's model with --model ${served}:<name>.`
      : "No model key is set; set ANTHROPIC_API_KEY or OPENAI_API_KEY, or try `holdfast demo`, which needs none.",
  );
}

/** The key and address that the user gave for a model's provider. A server of their own may need no key. */
export function accessOf(spec: ModelSpec, providers: ProviderEnvironment): { key?: string; url?: string } {
  const { keyVariable, urlVariable } = PROVIDERS[spec.provider];
  // A file saved with CRLF leaves a carriage return on each value.
  const key = providers[keyVariable]?.trim() || undefined;
  const url = providers[urlVariable]?.trim() || undefined;
  if (!key && !url) {
    throw new HoldfastError(
      "missing_key",
      `The model ${modelIdOf(spec)} needs a key; set ${keyVariable}, or ${urlVariable} for a server that needs none.`,
    );
  }
  if (key && /[^ -~]/.test(key)) {
    throw new HoldfastError("invalid_config", `${keyVariable} holds a character that no key has; copy the key again.`);
  }
  if (url) checkAddress(url, urlVariable);
  return { key, url };
}

export function checkAddress(address: string, setting: string): void {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return;
  throw new HoldfastError(
    "invalid_config",
    `${setting} is not a usable address; give one that starts with http:// or https:// and holds no user name or password.`,
  );
}
