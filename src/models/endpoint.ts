import { type ProviderEnvironment, providerSecrets } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import type { ModelConfig } from "../domain/provider-definition.js";
import { type Connection, HEADER_NAME, HEADER_VALUE, type Protocol } from "../domain/providers.js";
import { checkAddress, findProvider, type ModelSpec, readAccess } from "./spec.js";
import { type Tunnel, tunnelTo } from "./tunnel.js";

/** A gateway that holds the keys and serves `/v1/messages`, `/v1/responses` and `/v1/chat/completions`. */
export interface ModelProxy {
  endpoint: string;
  executionId: string;
}

/** Where a model's requests go, and what they carry. */
export interface Endpoint extends Connection {
  spec: ModelSpec;
  protocol: Protocol;
  /** Spoken instead if the server says that the model needs it. */
  otherProtocol?: Protocol | undefined;
  /** The query that the user wrote in the address. `baseUrl` is without it. */
  search: string;
  headers: Record<string, string>;
  tunnel?: Tunnel | undefined;
  /** What must not be repeated when a server quotes it. */
  secrets: string[];
  /** The settings that an error tells the user to check. */
  keySetting: string;
  urlSetting: string | undefined;
}

interface EndpointSource {
  providers: ProviderEnvironment;
  config?: ModelConfig | undefined;
  proxy?: ModelProxy | undefined;
}

export function resolveEndpoint(spec: ModelSpec, { providers, config, proxy }: EndpointSource): Endpoint {
  const provider = findProvider(spec.provider, config);
  if (proxy) {
    checkAddress(proxy.endpoint, "proxyEndpoint");
    const [protocol, otherProtocol] = provider.protocols(spec.name, true);
    return {
      spec,
      protocol: protocol === "gemini" || protocol === "converse" ? "chat" : protocol,
      otherProtocol,
      baseUrl: proxy.endpoint.replace(/(\/v1)?\/*$/, "/v1"),
      search: "",
      headers: { "x-holdfast-execution-id": proxy.executionId },
      secrets: [],
      keySetting: "the gateway at proxyEndpoint",
      urlSetting: "proxyEndpoint",
    };
  }
  const access = readAccess(spec, provider, providers);
  const connection = provider.connect(access);
  const [protocol, otherProtocol] = provider.protocols(spec.name, access.url !== undefined);
  const { origin, pathname, search } = new URL(connection.baseUrl);
  const isDefined = Object.keys(config?.providers ?? {}).some((name) => name.toLowerCase() === spec.provider);
  const definition = isDefined ? `providers.${spec.provider} in config.yaml` : undefined;
  return {
    ...connection,
    spec,
    protocol,
    otherProtocol,
    baseUrl: `${origin}${pathname.replace(/\/+$/, "")}`,
    search,
    headers: checkHeaders(connection.headers),
    tunnel: tunnelTo(origin, providers),
    secrets: [...(access.key ? [access.key] : []), ...Object.values(providerSecrets(providers, config))],
    keySetting: access.keyVariable ?? provider.credentials ?? provider.keys[0] ?? `${definition}`,
    urlSetting: definition ?? provider.urls.find(access.variable) ?? provider.hostSetting,
  };
}

function checkHeaders(given: Connection["headers"]): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries(given)) {
    if (value === undefined) continue;
    if (!HEADER_NAME.test(name) || !HEADER_VALUE.test(value)) {
      const message = "A header for the model is not valid; write each on a line of its own, as Name: value, in ASCII.";
      throw new HoldfastError("invalid_config", message);
    }
    headers[name.toLowerCase()] = value;
  }
  return headers;
}

export const hideSecrets = ({ secrets }: Endpoint, text: string): string =>
  secrets.reduce((hidden, secret) => hidden.replaceAll(secret, "[key]"), text);
