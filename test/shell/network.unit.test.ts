import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { agentDefinitionSchema } from "../../src/domain/agent-definition.js";
import { findUrlPasswords, pickCommandEnvironment, pickLaunchEnvironment } from "../../src/domain/environment.js";
import { compileHostRules, formatHostPattern, normalizeHost, parseHostPattern } from "../../src/domain/hosts.js";
import { LIMITS } from "../../src/domain/limits.js";
import { createMask } from "../../src/domain/mask.js";
import { countConnection } from "../../src/shell/network/connections.js";
import { createProxy } from "../../src/shell/network/proxy.js";
import { findRoute } from "../../src/shell/network/route.js";
import { prepareSettings } from "../../src/shell/network/settings.js";

/** Only decides. Nothing is looked up or connected to. */
function route(hosts, target, { answers = ["203.0.113.1"], environment = {}, asked = [] } = {}) {
  const [, name, port = 443] = /^(.*?)(?::(\d+))?$/.exec(target);
  const resolve = async (host) => {
    asked.push(host);
    return answers.map((address) => ({ address, family: address.includes(":") ? 6 : 4 }));
  };
  const context = { rules: compileHostRules(hosts), environment, resolve };
  return findRoute({ host: normalizeHost(name), port: Number(port), isHttp: false }, context);
}

test.each([
  ["Example.TEST", "example.test.:80", "allowed"],
  ["example.test", "example.test:22", "unlisted"],
  ["example.test", "a.example.test", "unlisted"],
  ["*.example.test", "a.b.example.test", "allowed"],
  ["*.example.test", "example.test", "unlisted"],
  ["*.example.test", "notexample.test", "unlisted"],
  ["bücher.test", "xn--bcher-kva.test", "allowed"],
  ["127.0.0.1:81", "0x7f.1:81", "allowed"],
  ["127.0.0.1:81", "2130706433:82", "unlisted"],
  ["[::1]:81", "[0:0::1]:81", "allowed"],
  ["registries", "pypi.org", "allowed"],
  ["registries", "github.com", "unlisted"],
])("with %s listed, %s is %s", async (entry, target, verdict) => {
  const asked = [];
  expect((await route([entry], target, { asked })).verdict).toBe(verdict);
  expect(asked).toHaveLength(verdict === "allowed" ? 1 : 0);
});

test.each(
  "127.9.9.9 0.0.0.0 10.1.1.1 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 :: ::1 fd00::1 fe80::1%lo ::ffff:10.0.0.1 ::FFFF:7f00:1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::".split(
    " ",
  ),
)("only a host that was named exactly may lead to %s", async (address) => {
  const answers = ["203.0.113.1", address];
  expect(await route(["*.a.test"], "x.a.test", { answers })).toEqual({ verdict: "private" });
  expect(await route(["npm"], "jsr.io", { answers, environment: { HTTPS_PROXY: "p:1" } })).toEqual({
    verdict: "private",
  });
  expect((await route(["*.a.test", "x.a.test"], "x.a.test", { answers })).verdict).toBe("allowed");
});

test.each(["2001:db8::1", "::ffff:203.0.113.1", "64:ff9b::cb00:7101"])("a wildcard may lead to %s", async (address) => {
  expect((await route(["*.a.test"], "x.a.test", { answers: [address] })).verdict).toBe("allowed");
});

test.each([
  ["", "x.a.test", true],
  ["other.test, .A.test", "x.a.test", false],
  ["a.test:8080", "x.a.test", true],
  ["*", "x.a.test", false],
  ["10.0.0.0/8", "10.1.1.1", false],
  ["", "127.0.0.1", false],
])("with NO_PROXY=%j, whether %s goes through the user's proxy is %s", async (NO_PROXY, host, isProxied) => {
  const { upstream } = await route([host], host, { environment: { https_proxy: "p:1", NO_PROXY } });
  expect(upstream).toBe(isProxied ? "http://p:1" : undefined);
});

test.each(["CORP\\me:word", "me:a#b?c", "me:a@b"])(
  "the proxy's credentials %s are not read as its host",
  async (user) => {
    const { upstream } = await route(["a.test"], "a.test", { environment: { https_proxy: `http://${user}@p:1/` } });
    const { host, username, password } = new URL(upstream);
    expect([host, decodeURIComponent(`${username}:${password}`)]).toEqual(["p:1", user]);
  },
);

test.each([
  "*",
  "npn",
  "https://a.test",
  "a.test/x",
  "a.test:0",
  "a.test:70000",
  "*.1.2.3.4",
  "a.*.test",
  "u@a.test",
  "",
])("the entry %j is refused", (entry) => {
  expect(agentDefinitionSchema.safeParse({ sandbox: { hosts: [entry] } }).error?.message).toContain("Give a host");
});

test("a host reads the same after it has been shown", () => {
  const text = fc.string({ unit: fc.constantFrom(..."aB01.:*[]-x。ü".split(""), "::", ".test"), maxLength: 8 });
  const holds = (given) => {
    const pattern = parseHostPattern(given);
    if (pattern) expect(parseHostPattern(formatHostPattern(pattern))).toEqual(pattern);
  };
  fc.assert(fc.property(text, holds), { seed: 1, numRuns: 3000 });
});

test("the proxy connects to the address that it checked, and never to a private one behind a wildcard", async () => {
  let reached = 0;
  const target = createServer((_, response) => response.end()).on("connection", () => reached++);
  await once(target.listen(0, "127.0.0.1"), "listening");
  const { port } = target.address();
  const [asked, recorded] = [[], []];
  const proxy = await createProxy({
    rules: compileHostRules([`exact.test:${port}`, `*.wild.test:${port}`]),
    environment: {},
    resolve: async (host) => asked.push(host) && [{ address: "127.0.0.1", family: 4 }],
    record: ({ host }, verdict) => recorded.push(`${host} ${verdict}`),
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => [target, proxy].forEach((server) => void server.close().closeAllConnections()));
  async function send(method, path) {
    const sent = request({ host: "127.0.0.1", port: proxy.address().port, method, path, agent: false }).end();
    const [response] = await once(sent, method === "CONNECT" ? "connect" : "response");
    sent.socket.destroy();
    return response.statusCode;
  }

  expect([await send("GET", `http://a.wild.test:${port}/`), await send("CONNECT", `A.wild.test.:${port}`)]).toEqual([
    403, 403,
  ]);
  expect(reached).toBe(0);
  expect([await send("CONNECT", `EXACT.test:${port}`), await send("GET", `http://exact.test:${port}/`)]).toEqual([
    200, 200,
  ]);
  expect(asked).toEqual(["a.wild.test", "a.wild.test", "exact.test", "exact.test"]);
  expect(recorded).toEqual(["a.wild.test private", "a.wild.test private", "exact.test allowed", "exact.test allowed"]);
});

test("a flood of refused hosts is counted in bounded room, and hides no allowed one", () => {
  const counts = [];
  const { auditedHosts } = LIMITS.sandbox;
  for (let n = 0; n < auditedHosts + 10; n++) countConnection(counts, { host: `${n}.test`, port: 80 }, "unlisted", n);
  for (const verdict of ["unlisted", "allowed"]) countConnection(counts, { host: "0.test", port: 80 }, verdict, 0);
  expect(counts).toHaveLength(auditedHosts + 2);
  expect([counts[0], ...counts.slice(-2)]).toMatchObject([
    { count: 2 },
    { target: null, count: 10 },
    { target: { host: "0.test" }, verdict: "allowed" },
  ]);
});

test("mirrors are read from the user's files and variables, never from the workspace, and no token is passed on", () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "holdfast-mirrors-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const files = {
    ".npmrc":
      "\uFEFFregistry=https://u:SECRET@npm.test/\r\n@a:registry=http://scope.test:81\r\n_auth=SECRET\r\nproxy=http://u:SECRET@p:1\r\nignore-scripts=true",
    ".config/pip/pip.conf":
      "[global]\nindex_url: https://u:SECRET@pip.test/simple\nextra-index-url =\n  https://a.test/\n  https://b.test/\n# index-url = https://old.test",
    ".cargo/config.toml":
      '[source.m]\nregistry = "sparse+https://cargo.test/"\n[registries.r]\nindex = "https://r.test/"\ntoken = "SECRET"',
    ".m2/settings.xml":
      "<settings><server><password>SECRET</password></server><!-- <mirror><url>https://old.test</url></mirror> --><mirror><url>https://maven.test/m</url></mirror></settings>",
    ".bundle/config": Buffer.from('\uFEFFBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: "https://gems.test"', "utf16le"),
    "work/pip.conf": "[global]\nindex-url = https://planted.test/",
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  const dir = join(root, "shown");
  const environment = {
    HOME: root,
    GOPROXY: "https://u:SECRET@go.test,direct",
    PIP_CONFIG_FILE: join(root, "work/pip.conf"),
  };
  const scope = { environment, workspaceDir: join(root, "work"), dir, shownDir: dir, cacheDir: "/cache" };
  const { mirrorRules, variables, standIns, upstreamVariables } = prepareSettings({ ...scope, hosts: ["registries"] });

  expect(mirrorRules.map(formatHostPattern).filter((host) => host.includes(".test:"))).toEqual(
    ["npm", "scope", "pip", "a", "b", "cargo", "r", "go", "maven", "gems"].map(
      (name) => `${name}.test:${name === "scope" ? 81 : 443}`,
    ),
  );
  expect(variables).toMatchObject({ PNPM_HOME: "/cache/pnpm", YARN_ENABLE_GLOBAL_CACHE: "false" });
  const shown = JSON.stringify([variables, readdirSync(dir).map((name) => readFileSync(join(dir, name), "utf8"))]);
  for (const kept of [
    "https://npm.test/",
    "ignore-scripts=true",
    "https://pip.test/simple",
    "cargo.test",
    "maven.test",
  ])
    expect(shown).toContain(kept);
  expect(shown).not.toContain("SECRET");
  expect(upstreamVariables).toEqual({ ALL_PROXY: "http://u:SECRET@p:1" });
  expect(standIns.map(({ path }) => path)).toEqual(
    expect.arrayContaining([".config/pip/pip.conf", ".cargo/config.toml"].map((name) => join(root, name))),
  );
  expect(prepareSettings({ ...scope, hosts: ["a.test"] }).mirrorRules).toEqual([]);
});

test("proxy and CA variables come from the launching shell, and a password in them is masked", () => {
  const shell = {
    PATH: "/bin",
    https_proxy: "me:p@ss%21@proxy:1",
    NO_PROXY: "a",
    SSL_CERT_FILE: "/ca",
    ALL_PROXY: "socks5://u:x@p",
  };
  const environment = pickCommandEnvironment(pickLaunchEnvironment(shell), { HTTP_PROXY: "worker:1" });
  expect(environment).toEqual(shell);
  const shown = createMask(findUrlPasswords(environment)).text(`${shell.https_proxy} p@ss! ${btoa("me:p@ss!")}`);
  expect(shown.replace(/\[masked:https_proxy\.password\d?\]/g, "#")).toMatch(/^#@proxy:1 # #.?=$/);
});
