import type { ProviderEnvironment } from "../domain/environment.js";
import { accessOf, checkAddress, type ModelSpec, PROVIDERS } from "./spec.js";
import { type Tunnel, tunnelTo } from "./tunnel.js";

export type ProtocolName = "anthropic" | "openai-chat" | "openai-responses";

/** What follows the base URL. */
export const PATHS: Record<ProtocolName, string> = {
  anthropic: "/v1/messages",
  "openai-chat": "/chat/completions",
  "openai-responses": "/responses",
};

/** A gateway that holds the keys and serves `/v1/messages` and `/v1/chat/completions`. */
export interface ModelProxy {
  endpoint: string;
  executionId: string;
}

/** Where a model's requests go, and what they carry. */
export interface Endpoint {
  spec: ModelSpec;
  protocol: ProtocolName;
  baseUrl: string;
  tunnel?: Tunnel | undefined;
  headers: Record<string, string>;
  key: string | undefined;
  /** The settings that an error tells the user to check. */
  keySetting: string;
  urlSetting: string | undefined;
}

export function endpointOf(spec: ModelSpec, providers: ProviderEnvironment, proxy?: ModelProxy): Endpoint {
  const isAnthropic = spec.provider === "anthropic";
  if (proxy) {
    checkAddress(proxy.endpoint, "proxyEndpoint");
    const root = proxy.endpoint.replace(/(\/v1)?\/*$/, "");
    return {
      spec,
      protocol: isAnthropic ? "anthropic" : "openai-chat",
      baseUrl: isAnthropic ? root : `${root}/v1`,
      headers: { "x-holdfast-execution-id": proxy.executionId },
      key: undefined,
      keySetting: "the gateway at proxyEndpoint",
      urlSetting: "proxyEndpoint",
    };
  }
  const { keyVariable, urlVariable, defaultUrl } = PROVIDERS[spec.provider];
  const { key, url } = accessOf(spec, providers);
  // Local servers know Chat Completions. OpenAI's own keeps a model's reasoning between steps only in Responses.
  const openAiProtocol = url ? "openai-chat" : "openai-responses";
  const credentials: Record<string, string> = isAnthropic
    ? { "x-api-key": `${key}` }
    : { authorization: `Bearer ${key}` };
  return {
    spec,
    protocol: isAnthropic ? "anthropic" : openAiProtocol,
    baseUrl: url ?? defaultUrl,
    tunnel: tunnelTo(url ?? defaultUrl, providers),
    headers: key ? credentials : {},
    key,
    keySetting: keyVariable,
    urlSetting: url ? urlVariable : undefined,
  };
}
