import { HoldfastError } from "../domain/errors.js";
import type { Endpoint } from "./endpoint.js";
import { fetchThrough } from "./tunnel.js";

const KEPT_HEADERS = ["accept", "content-type", "user-agent", "anthropic-version"];
// More than any model's longest reply, with the framing of each token.
const MAX_STREAM_MIB = 64;

/**
 * A `fetch` for the providers' clients, which add keys, organisations and headers from the process's environment.
 * Only the endpoint's headers and the protocol's own are sent, and only to the address that was asked for.
 */
export function guardedFetch({ headers, baseUrl, urlSetting, tunnel }: Endpoint, onData: () => void): typeof fetch {
  const refusal = (what: string) => new HoldfastError("model_rejected", `${new URL(baseUrl).host} ${what}.`);
  return async (input, init) => {
    const kept = [...new Headers(init?.headers)].filter(([name]) => KEPT_HEADERS.includes(name));
    // A redirect would take the prompt, and some keys, to a host that nobody configured.
    const request: RequestInit = { ...init, headers: [...kept, ...Object.entries(headers)], redirect: "manual" };
    const response = await (tunnel ? fetchThrough(tunnel, input, request) : fetch(input, request));
    onData();
    if (!response.ok || !response.body) return response;
    const wrongType = /^(text\/html|application\/json)\b/i.exec(response.headers.get("content-type") ?? "")?.[0];
    if (wrongType) {
      await response.body.cancel();
      throw refusal(`answered with ${wrongType}, not with a model's stream; check ${urlSetting ?? "the network"}`);
    }
    let bytes = 0;
    const watch = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        onData();
        bytes += chunk.length;
        if (bytes > MAX_STREAM_MIB * 2 ** 20)
          throw refusal(`sent a reply of over ${MAX_STREAM_MIB} MiB; set an output limit on that server`);
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(watch), response);
  };
}
