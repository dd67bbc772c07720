import { type Environment, type ProviderEnvironment, providerSecrets } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { type Connection, HEADER_NAME, HEADER_VALUE, type ModelConfig, type Protocol } from "../domain/providers.js";
import { isExemptFromProxy, readProxyVariable, toProxyUrl } from "../domain/proxy-settings.js";
import { checkAddress, findProvider, type ModelSpec, readProviderSettings } from "./spec.js";

/** A gateway that holds the keys and serves `/v1/messages`, `/v1/responses` and `/v1/chat/completions`. */
interface ModelGateway {
  endpoint: string;
  executionId: string;
}

/** The HTTP proxy through which a model's address is reached. */
interface HttpProxy {
  url: string;
  variable: string;
}

/** Where a model's requests go, and what they carry. */
export interface Endpoint extends Connection {
  spec: ModelSpec;
  protocol: Protocol;
  /** Spoken instead if the server says that the model needs it. */
  fallbackProtocol?: Protocol | undefined;
  /** The query that the user wrote in the address. `baseUrl` is without it. */
  search: string;
  headers: Record<string, string>;
  httpProxy?: HttpProxy | undefined;
  /** What must not be repeated when a server quotes it. */
  secrets: string[];
  /** The settings that an error tells the user to check. */
  keySetting: string;
  urlSetting: string | undefined;
}

export interface EndpointOptions {
  providers: ProviderEnvironment;
  config?: ModelConfig | undefined;
  proxy?: ModelGateway | undefined;
}

export function resolveEndpoint(spec: ModelSpec, { providers, config, proxy }: EndpointOptions): Endpoint {
  const provider = findProvider(spec.provider, config);
  if (proxy) {
    checkAddress(proxy.endpoint, "proxyEndpoint");
    const [protocol, fallbackProtocol] = provider.protocols(spec.name, true);
    return {
      spec,
      protocol: protocol === "messages" || protocol === "responses" ? protocol : "chat",
      fallbackProtocol,
      baseUrl: proxy.endpoint.replace(/(\/v1)?(?<!\/)\/*$/, "/v1"),
      search: "",
      headers: { "x-holdfast-execution-id": proxy.executionId },
      secrets: [],
      keySetting: "the gateway at proxyEndpoint",
      urlSetting: "proxyEndpoint",
    };
  }
  const settings = readProviderSettings(spec, provider, providers);
  const connection = provider.connect(settings);
  const [protocol, fallbackProtocol] = provider.protocols(spec.name, settings.url !== undefined);
  const { origin, pathname, search } = new URL(connection.baseUrl);
  const isDefined = Object.keys(config?.providers ?? {}).some((name) => name.toLowerCase() === spec.provider);
  const definition = isDefined ? `providers.${spec.provider} in config.yaml` : undefined;
  return {
    ...connection,
    spec,
    protocol,
    fallbackProtocol,
    baseUrl: `${origin}${pathname.replace(/(?<!\/)\/+$/, "")}`,
    search,
    headers: checkHeaders(connection.headers),
    httpProxy: findHttpProxy(origin, providers),
    secrets: [...(settings.key ? [settings.key] : []), ...Object.values(providerSecrets(providers, config))],
    keySetting: settings.keyVariable ?? provider.credentials ?? provider.keys[0] ?? `${definition}`,
    urlSetting: definition ?? provider.urls.find(settings.variable) ?? provider.hostSetting,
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

const LOOPBACK = /^((.*\.)?localhost|127(\.\d+){3}|\[::1\])$/;

/** Not undici's `EnvHttpProxyAgent`: that is experimental, proxies loopback, and matches no subdomain in `NO_PROXY`. */
export function findHttpProxy(address: string, environment: Environment): HttpProxy | undefined {
  const target = new URL(address);
  const setting = readProxyVariable(environment, target.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY");
  if (!setting || LOOPBACK.test(target.hostname)) return undefined;
  const port = Number(target.port) || (target.protocol === "https:" ? 443 : 80);
  if (isExemptFromProxy(target.hostname, port, environment)) return undefined;

  const { variable, value } = setting;
  const url = toProxyUrl(value);
  if (URL.canParse(url) && /^https?:/i.test(url)) return { url, variable };
  // The value is not quoted: it may hold a password.
  throw new HoldfastError(
    "invalid_config",
    `${variable} is not the address of an HTTP proxy; write http://<host>:<port>, or list ${target.hostname} in NO_PROXY.`,
  );
}
