import { once } from "node:events";
import { get } from "node:http";
import { expect, test } from "vitest";
import { buildOpenApiDocument } from "../../src/server/openapi.js";
import { OWNER_TOKEN, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

/** `fetch` would correct the Host header and the path. */
async function statusOf(url: string, path: string, headers: Record<string, string> = {}) {
  const { hostname, port } = new URL(url);
  const sent = get({
    hostname,
    port,
    path,
    agent: false,
    headers: { authorization: `Bearer ${OWNER_TOKEN}`, ...headers },
  });
  const [response] = await once(sent, "response");
  return response.resume().statusCode;
}

test("the page is served without a token, and no answer can be framed or run foreign script", async () => {
  const { url } = await startPlane({ page: { "index.html": "<p>Hi</p>", "assets/app.js": "1" } });
  const [page, script, refusal] = await Promise.all(["/", "/assets/app.js", "/v1/me"].map((path) => fetch(url + path)));
  expect([await page.text(), page.headers.get("content-type")]).toEqual(["<p>Hi</p>", "text/html; charset=utf-8"]);
  expect(script.headers.get("content-type")).toMatch(/^text\/javascript/);
  expect([refusal.status, refusal.headers.get("cache-control")]).toEqual([401, "no-store"]);
  for (const { headers } of [page, script, refusal]) {
    expect(headers.get("content-security-policy")).toMatch(
      /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
    );
    expect([headers.get("x-frame-options"), headers.get("x-content-type-options")]).toEqual(["DENY", "nosniff"]);
  }
  expect(await statusOf(url, "/", { "if-none-match": page.headers.get("etag") as string })).toBe(304);
  for (const path of ["/assets", "/../package.json", "/assets/..%2f..%2fpackage.json"])
    expect(await statusOf(url, path)).toBe(404);
});

test("it answers to addresses, localhost and the operator's names, and to no other name", async () => {
  const operator = { public_url: "https://holdfast.example", allowed_hosts: ["Control-Plane:7234"] };
  const { url } = await startPlane({ operator, page: { "index.html": "" } });
  const known = ["localhost:9", "LOCALHOST.", "127.0.0.1", "[::1]:7234", "holdfast.example", "control-plane"];
  const unknown = ["rebound.example", "127.0.0.1.rebound.example", "holdfast.example.rebound.example"];
  for (const path of ["/", "/v1/me"]) {
    for (const host of known) expect(await statusOf(url, path, { host }), host).toBe(200);
    for (const host of unknown) expect(await statusOf(url, path, { host }), host).toBe(403);
  }
  expect(await statusOf(url, "/healthz", { host: "any-probe" })).toBe(200);
  expect(await statusOf(url, "/v1/me", { host: "not a host" })).toBe(400);
});

test("another site's page cannot call the API, and neither a cookie nor a link carries a token", async () => {
  const { url } = await startPlane();
  expect(await statusOf(url, "/v1/me", { origin: url, "sec-fetch-site": "same-origin" })).toBe(200);
  expect(await statusOf(url, "/v1/me", { origin: url })).toBe(200);
  for (const headers of [{ origin: "https://other.example" }, { origin: "null" }, { "sec-fetch-site": "same-site" }]) {
    expect(await statusOf(url, "/v1/me", headers)).toBe(403);
  }
  expect(
    await statusOf(url, `/v1/me?token=${OWNER_TOKEN}`, { authorization: "", cookie: `token=${OWNER_TOKEN}` }),
  ).toBe(401);
  const preflight = await fetch(`${url}/v1/executions`, {
    method: "OPTIONS",
    headers: { origin: "https://other.example" },
  });
  expect([preflight.status, preflight.headers.get("access-control-allow-origin")]).toEqual([403, null]);
});

test("no GET or HEAD, on any route, changes anything", async () => {
  const { request, submit, hold, store } = await startPlane();
  const execution = await submit();
  const offer = await hold(execution, "git push");
  const tables = ["executions", "sessions", "offers", "calls", "decisions", "events", "notes", "audit"] as const;
  const contents = () => Promise.all(tables.map((table) => store.db.selectFrom(table).selectAll().execute()));
  const before = await contents();
  for (const template of Object.keys(buildOpenApiDocument().paths ?? {})) {
    const path = template
      .replace("{id}", template.includes("approvals") ? offer.id : execution.id)
      .replace("{call_id}", offer.callId);
    for (const method of ["GET", "HEAD"]) {
      await (await request(`${path}?action=approve&binding=${offer.binding}&_method=POST`, { method })).body?.cancel();
    }
  }
  expect(await contents()).toEqual(before);
});

test("the OpenAPI document is served without a token", async () => {
  const { url } = await startPlane();
  expect(await (await fetch(`${url}/openapi.json`)).json()).toEqual(JSON.parse(JSON.stringify(buildOpenApiDocument())));
});
