const KEPT_HEADERS = ["accept", "content-type", "user-agent", "anthropic-version"];

/**
 * A `fetch` for the providers' clients, which add keys, organisations and headers from the process's environment.
 * Only `headers` and the protocol's own are sent, and only to the address that was asked for.
 */
export function guardedFetch(headers: Record<string, string>, onData: () => void): typeof fetch {
  return async (input, init) => {
    const kept = [...new Headers(init?.headers)].filter(([name]) => KEPT_HEADERS.includes(name));
    // A redirect would take the prompt, and some keys, to a host that nobody configured.
    const response = await fetch(input, {
      ...init,
      headers: [...kept, ...Object.entries(headers)],
      redirect: "manual",
    });
    onData();
    if (!response.ok || !response.body) return response;
    const watch = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        onData();
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(watch), response);
  };
}
