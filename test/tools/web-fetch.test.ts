import { once } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { createWebFetch } from "../../src/tools/web-fetch.js";

async function serve(handle) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    handle(response, request.url);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}

const serveBody = (headers, body, status = 200) => serve((response) => response.writeHead(status, headers).end(body));
const fetched = (url, settings?, signal = new AbortController().signal) =>
  createWebFetch(settings).run({ args: { url } }, { signal });

test("a page becomes the text that a reader sees", async () => {
  const html = `<meta charset="iso-8859-1"><style>p{}</style><script>track()</script><nav>Menu</nav>
    <h1>Café</h1><p>A &amp; B, <a href="next">more</a></p><table><tr><td>a<td>1<tr><td>b<td>2</table><pre>x\n  y</pre>`;
  const { url } = await serveBody({ "content-type": "text/html" }, Buffer.from(html, "latin1"));
  expect((await fetched(`${url}/docs/`)).text).toBe(
    `HTTP 200 ${url}/docs/\n\nCafé\n\nA & B, more [${url}/docs/next]\n\n | a | 1\n | b | 2\n\nx\n  y`,
  );
});

test.each([
  ['text/plain; charset="Shift_JIS"', Buffer.from([0x93, 0xfa, 0x96, 0x7b])],
  ["text/plain; charset=no-such-label", Buffer.from("日本")],
  ["text/plain; charset=latin1", Buffer.from("\ufeff日本", "utf16le")],
  [["text/plain", "text/plain"], Buffer.from("日本")],
])("text sent as %j is decoded", async (contentType, bytes) => {
  const { url } = await serveBody({ "content-type": contentType }, bytes);
  expect((await fetched(url)).text).toBe(`HTTP 200 ${url}/\n\n日本`);
});

test("a redirect is followed within its origin and reported beyond it", async () => {
  const other = await serveBody({}, "elsewhere");
  const targets = { "/a": "/b", "/away": `${other.url}/x`, "/loop": "/loop" };
  const { url } = await serve((response, path) =>
    targets[path] ? response.writeHead(302, { location: targets[path] }).end() : response.end("here"),
  );
  expect((await fetched(`${url}/a`)).text).toBe(`HTTP 200 ${url}/b\n\nhere`);
  expect((await fetched(`${url}/away`)).text).toContain(`redirects to another origin, ${other.url}/x`);
  expect(other.requests).toEqual([]);
  expect((await fetched(`${url}/loop`)).text).toContain("redirects more than 5 times");
});

test("a body is cut at its limit, counted after decompression", async () => {
  const { url } = await serveBody({ "content-encoding": "gzip" }, gzipSync("a".repeat(20 * 2 ** 20)));
  const [heading, body] = (await fetched(url)).text.split("\n\n");
  expect([heading, body.length]).toEqual([`HTTP 200 ${url}/ (only the first 2 MiB)`, 2 * 2 ** 20]);
});

test("a page that takes long to convert is converted all the same", async () => {
  const { url } = await serveBody({ "content-type": "text/html" }, `<p>Start</p>${"<i></i>".repeat(250_000)}End`);
  expect((await fetched(url)).text).toMatch(/Start\s+End$/);
});

test("a request is sent once, even to a server that calls it misdirected", async () => {
  const { url, requests } = await serveBody({}, "not here", 421);
  expect(await fetched(url)).toMatchObject({ failed: true });
  expect(requests).toEqual(["/"]);
});

test("an answer that never ends meets the deadline, and an ended turn lets go", async () => {
  const { url } = await serve((response) => response.write("start"));
  expect(await fetched(url, { timeoutMs: 200 })).toMatchObject({
    failed: true,
    text: expect.stringContaining("0.2 s"),
  });
  await expect(fetched(url, {}, AbortSignal.abort(new Error("paused")))).rejects.toThrow("paused");
});

test("an error status, binary content and a broken connection are results for the model", async () => {
  const servers = await Promise.all([
    serveBody({}, "no such page", 404),
    serveBody({ "content-type": "application/zip" }, "PK"),
    serve((response) => response.destroy()),
  ]);
  expect(await Promise.all(servers.map(({ url }) => fetched(url)))).toMatchObject([
    { failed: true, text: expect.stringMatching(/^HTTP 404.*no such page$/s) },
    { failed: true, text: expect.stringContaining("application/zip, which is not text") },
    { failed: true, text: expect.stringContaining("The fetch failed") },
  ]);
});

test("a name that resolves to this machine is not fetched, unless it is localhost", async () => {
  const { url, requests } = await serveBody({}, "private");
  const resolve = (_host, { all }, done) => done(null, all ? [{ address: "127.0.0.1", family: 4 }] : "127.0.0.1", 4);
  expect((await fetched(url.replace("127.0.0.1", "docs.test"), { resolve })).text).toContain(
    "the local address 127.0.0.1",
  );
  expect(requests).toEqual([]);
  expect((await fetched(url.replace("127.0.0.1", "localhost"), { resolve })).text).toContain("private");
});

test("only plain HTTP URLs are taken, and the approver sees the host as it is sent", () => {
  const tool = createWebFetch();
  for (const url of ["file:///a", "example.com", "https://example.com@other.test/"]) {
    expect(() => tool.parse({ url })).toThrow("Give a full http:// or https:// URL");
  }
  expect(tool.describe({ url: "https://ex\u0430mple.test/a/../b" })).toBe("Fetch https://xn--exmple-4nf.test/b");
});
