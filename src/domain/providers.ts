// The table of model providers. A new one is an entry here: its variables are then forwarded, masked and checked.
import { HoldfastError } from "./errors.js";

export const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;
export type Effort = (typeof EFFORTS)[number];

/** What `config.yaml` says about models. Its schema is in provider-definition.ts, so that this file loads no zod. */
export interface ModelConfig {
  providers?: Record<string, ProviderDefinition>;
  models?: Record<string, { context_window?: number; max_output_tokens?: number; effort?: Effort }>;
}

interface ProviderDefinition {
  protocol: "messages" | "responses" | "chat";
  base_url: string;
  key_env?: string;
  headers?: Record<string, string>;
}

/** What the user has set for one provider. */
export interface ProviderSettings {
  model: string;
  key: string | undefined;
  keyVariable: string | undefined;
  url: string | undefined;
  variable(name: string): string | undefined;
}

export interface Connection {
  /** The protocol's own path follows it. */
  baseUrl: string;
  /** Those that are undefined are not sent. */
  headers: Record<string, string | undefined>;
  /** Credentials that make new headers for each request. */
  aws?: { region: string; accessKeyId: string; secretAccessKey: string; sessionToken: string | undefined };
  google?: { credentialsFile: string | undefined };
  vertex?: boolean;
}

interface ProviderEntry<ProtocolName> {
  /** Variables for the key, and for the address. Of each list, the first that is set counts. */
  keys: readonly string[];
  urls: readonly string[];
  /** Its other variables. One that ends in `_TOKEN` is a secret, and one in `_HEADERS` may hold some. */
  settings?: readonly string[];
  /** Whether it can do without a key even at its usual address. */
  keyless?: boolean;
  /** What errors tell the user to check, where that is not a variable of `keys` or `urls`. */
  credentials?: string;
  hostSetting?: string;
  /** Chosen when no model is named and a key of this provider is set. */
  defaultModel?: string;
  /** Its id in the catalogue of prices and context windows. Without one, a model is looked up by its name. */
  catalog?: string;
  /** The protocol to speak, and one to change to if the server says that the model needs it. */
  protocols(model: string, hasUrl: boolean): [ProtocolName, ProtocolName?];
  connect(settings: ProviderSettings): Connection;
}

export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]{1,128}$/;
export const HEADER_VALUE = /^[ -~]*$/;

/** Shells hold these for other programs too, so by themselves they never choose a provider. */
export const SHARED_VARIABLE = /^(AWS_(?!BEARER)|GOOGLE_(API_KEY|APPLICATION_|CLOUD_)|CLOUDSDK_|OLLAMA_HOST)/;

export function isUsableAddress(address: string): boolean {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  return url !== undefined && /^https?:$/.test(url.protocol) && !url.username && !url.password;
}

/** Reads lines of `Name: value`. */
export function parseHeaders(lines = ""): Record<string, string> {
  const pairs = lines.split("\n").map((line) => /^([^:]+):(.*)$/.exec(line.trim()));
  return Object.fromEntries(pairs.flatMap((pair) => (pair ? [[pair[1]?.trim(), pair[2]?.trim()]] : [])));
}

const bearer = (key: string | undefined) => ({ authorization: key && `Bearer ${key}` });

/** Replaces the end of an address's path, which people write with or without it. */
function withPath(address: string, optionalEnd: RegExp, end: string): string {
  const url = new URL(address);
  url.pathname = `${url.pathname.replace(/(?<!\/)\/+$/, "").replace(optionalEnd, "")}${end}`;
  return url.href;
}

const messagesUrl = (address: string): string => withPath(address, /\/v1(\/messages)?$/, "/v1");
const openAiUrl = (address: string): string => withPath(address, /\/(chat\/completions|responses)$/, "");

/** A value that becomes part of an address, and so must not be able to change its host. */
function readAddressPart({ variable }: ProviderSettings, names: string[], fallback?: string): string {
  const value = names.map(variable).find(Boolean) ?? fallback;
  if (value && /^[\w-]+$/.test(value)) return value;
  if (value) throw new HoldfastError("invalid_config", `${names[0]} may hold only letters, digits and dashes.`);
  throw new HoldfastError("missing_key", `This model's provider needs ${names[0]}; set it.`);
}

/** GPT-5.6 and later refuse tools on Chat Completions, and the Codex and Pro models are not served there. */
const NEEDS_RESPONSES = /^(openai\/)?(gpt-(5\.([6-9]|\d\d)|[6-9])|(gpt-5|o\d).*-(codex|pro)\b|codex-)/i;

const openAiProtocols = (model: string): ["responses", "chat"] | ["chat", "responses"] =>
  NEEDS_RESPONSES.test(model) ? ["responses", "chat"] : ["chat", "responses"];

/** Only infers the names of the protocols. */
const providerTable = <ProtocolName extends string>(entries: Readonly<Record<string, ProviderEntry<ProtocolName>>>) =>
  entries;

export const BUILT_IN_PROVIDERS = providerTable({
  anthropic: {
    keys: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    urls: ["ANTHROPIC_BASE_URL"],
    settings: ["ANTHROPIC_WORKSPACE_ID", "ANTHROPIC_CUSTOM_HEADERS"],
    defaultModel: "claude-sonnet-5-5",
    catalog: "anthropic",
    protocols: () => ["messages"],
    connect: ({ key, keyVariable, url = "https://api.anthropic.com", variable }) => ({
      baseUrl: messagesUrl(url),
      headers: {
        ...(keyVariable === "ANTHROPIC_AUTH_TOKEN" ? bearer(key) : { "x-api-key": key }),
        "anthropic-workspace-id": variable("ANTHROPIC_WORKSPACE_ID"),
        ...parseHeaders(variable("ANTHROPIC_CUSTOM_HEADERS")),
      },
    }),
  },
  openai: {
    keys: ["OPENAI_API_KEY"],
    urls: ["OPENAI_BASE_URL"],
    settings: ["OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS"],
    defaultModel: "gpt-6.1-sol",
    catalog: "openai",
    // Local servers know Chat Completions. OpenAI's own keeps a model's reasoning between steps only in Responses.
    protocols: (model, hasUrl) => (hasUrl ? openAiProtocols(model) : ["responses"]),
    connect: ({ key, url = "https://api.openai.com/v1", variable }) => ({
      baseUrl: openAiUrl(url),
      headers: {
        ...bearer(key),
        "openai-organization": variable("OPENAI_ORG_ID"),
        "openai-project": variable("OPENAI_PROJECT_ID"),
        ...parseHeaders(variable("OPENAI_CUSTOM_HEADERS")),
      },
    }),
  },
  openrouter: {
    keys: ["OPENROUTER_API_KEY"],
    urls: ["OPENROUTER_BASE_URL"],
    defaultModel: "anthropic/claude-sonnet-5.5",
    catalog: "openrouter",
    protocols: () => ["chat"],
    connect: ({ key, url = "https://openrouter.ai/api/v1" }) => ({ baseUrl: openAiUrl(url), headers: bearer(key) }),
  },
  gemini: {
    keys: ["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_API_KEY"],
    urls: ["GOOGLE_GEMINI_BASE_URL"],
    defaultModel: "gemini-3.8-flash",
    catalog: "google",
    protocols: () => ["gemini"],
    connect: ({ key, url = "https://generativelanguage.googleapis.com" }) => ({
      baseUrl: withPath(url, /\/v1beta$/, "/v1beta"),
      headers: { "x-goog-api-key": key },
    }),
  },
  azure: {
    keys: ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"],
    urls: ["AZURE_OPENAI_ENDPOINT"],
    catalog: "azure",
    protocols: () => ["responses", "chat"],
    connect({ key, keyVariable, url }) {
      if (!url) throw new HoldfastError("missing_key", "Set AZURE_OPENAI_ENDPOINT to the address of your resource.");
      return {
        // The portal shows addresses of the older API, with a deployment and a version in them.
        baseUrl: withPath(url.replace(/\?.*/, ""), /\/openai(\/.*)?$/, "/openai/v1"),
        headers: keyVariable === "AZURE_OPENAI_AD_TOKEN" ? bearer(key) : { "api-key": key },
      };
    },
  },
  bedrock: {
    keys: ["AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY"],
    urls: ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
    settings: ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"],
    defaultModel: "global.anthropic.claude-sonnet-5-5",
    catalog: "aws",
    protocols: () => ["converse"],
    connect(settings) {
      const { key, keyVariable, url, variable } = settings;
      const region = readAddressPart(settings, ["AWS_REGION", "AWS_DEFAULT_REGION"], "us-east-1");
      const baseUrl = url ?? `https://bedrock-runtime.${region}.amazonaws.com`;
      if (!key || keyVariable !== "AWS_SECRET_ACCESS_KEY") return { baseUrl, headers: bearer(key) };
      const accessKeyId = readAddressPart(settings, ["AWS_ACCESS_KEY_ID"]);
      const sessionToken = variable("AWS_SESSION_TOKEN");
      return { baseUrl, headers: {}, aws: { region, accessKeyId, secretAccessKey: key, sessionToken } };
    },
  },
  vertex: {
    keys: ["GOOGLE_VERTEX_API_KEY", "CLOUDSDK_AUTH_ACCESS_TOKEN"],
    urls: ["GOOGLE_VERTEX_BASE_URL"],
    settings: ["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_APPLICATION_CREDENTIALS"],
    keyless: true,
    credentials: "GOOGLE_APPLICATION_CREDENTIALS or your gcloud login",
    catalog: "google",
    protocols: (model) => [model.startsWith("claude") ? "messages" : "gemini"],
    connect(settings) {
      const { model, key, keyVariable, url, variable } = settings;
      const location = readAddressPart(settings, ["GOOGLE_CLOUD_LOCATION"], "global");
      const regional = /^(us|eu)$/.test(location) ? `aiplatform.${location}.rep` : `${location}-aiplatform`;
      const root = url ?? `https://${location === "global" ? "aiplatform" : regional}.googleapis.com`;
      const isApiKey = keyVariable === "GOOGLE_VERTEX_API_KEY";
      // An API key belongs to a project already.
      const scope = isApiKey
        ? ""
        : `/projects/${readAddressPart(settings, ["GOOGLE_CLOUD_PROJECT"])}/locations/${location}`;
      const publisher = model.startsWith("claude") ? "anthropic" : "google";
      return {
        baseUrl: withPath(root, /\/v1$/, `/v1${scope}/publishers/${publisher}`),
        headers: isApiKey ? { "x-goog-api-key": key } : bearer(key),
        vertex: true,
        ...(!key && { google: { credentialsFile: variable("GOOGLE_APPLICATION_CREDENTIALS") } }),
      };
    },
  },
  ollama: {
    keys: ["OLLAMA_API_KEY"],
    urls: [],
    settings: ["OLLAMA_HOST"],
    keyless: true,
    hostSetting: "OLLAMA_HOST",
    // The catalogue has no such list. A hosted model of the same name has another price and a far larger window.
    catalog: "ollama",
    protocols: () => ["chat"],
    connect({ key, variable }) {
      // The same variable tells Ollama where to listen, so it may lack a scheme, a host or a port.
      const host = (variable("OLLAMA_HOST") ?? "").replace(/^(http:\/\/)?(0\.0\.0\.0|)(?=:\d|$)/, "$1127.0.0.1");
      const url = host.includes("://") ? host : `http://${/:\d+(\/|$)/.test(host) ? host : `${host}:11434`}`;
      if (!isUsableAddress(url)) throw new HoldfastError("invalid_config", "Write OLLAMA_HOST as <host>:<port>.");
      return { baseUrl: withPath(url, /\/(v1|api)$/, "/v1"), headers: bearer(key) };
    },
  },
});

export type Provider = (typeof BUILT_IN_PROVIDERS)[string];

/** Every protocol that the table names. The compiler demands a line for each in models/protocols/registry.ts. */
export type Protocol = ReturnType<Provider["protocols"]>[0];

function defineProvider({ protocol, base_url, key_env, headers }: ProviderDefinition): Provider {
  return {
    keys: key_env ? [key_env] : [],
    urls: [],
    keyless: !key_env,
    protocols: () => (protocol === "chat" ? ["chat", "responses"] : [protocol]),
    connect: ({ key }) =>
      protocol === "messages"
        ? // Servers of this protocol differ in which of the two headers they read.
          { baseUrl: messagesUrl(base_url), headers: { "x-api-key": key, ...bearer(key), ...headers } }
        : { baseUrl: openAiUrl(base_url), headers: { ...bearer(key), ...headers } },
  };
}

/** Every provider, by its name in lower case. One in `config.yaml` takes the place of a built-in one. */
export function listProviders({ providers = {} }: ModelConfig = {}): Map<string, Provider> {
  const defined = Object.entries(providers).map(([name, it]) => [name.toLowerCase(), defineProvider(it)] as const);
  return new Map([...Object.entries(BUILT_IN_PROVIDERS), ...defined]);
}

export const listVariables = ({ keys, urls, settings = [] }: Provider): string[] => [...keys, ...urls, ...settings];

/** The types of image that every provider takes. */
export const isImageType = (mediaType: string): boolean => /^image\/(png|jpeg|gif|webp)$/.test(mediaType);
