import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { endProcess, isRunning } from "../../../src/os/processes.js";
import { networkDirectory, networkFiles } from "../../../src/shell/network/files.js";
import { computeLayout } from "../../../src/shell/sandbox/layout.js";
import { MKTEMP, seatbeltArgv } from "../../../src/shell/sandbox/seatbelt.js";
import { contextOf, createRig, hasSandbox, isAlive, until, waitFor } from "../rig.js";

/** A server outside the sandbox, which notes every connection and request. */
async function serve(host = "127.0.0.1", reply = (_request) => "outside") {
  const seen = { connections: 0, requests: [] };
  const server = createServer((request, response) => {
    seen.requests.push(request);
    response.end(reply(request));
  }).on("connection", () => seen.connections++);
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { seen, address: `${host}:${server.address().port}` };
}

const filesIn = (rig) => networkFiles(networkDirectory(rig.home, "ses_1", "aex_1"));

const START_SERVER = `echo 'require("http").createServer((_, r) => r.end("inside")).listen(3000)' > server.cjs
node server.cjs > log 2>&1 & echo $! > pid; until curl -s localhost:3000; do sleep 0.05; done`;

describe.skipIf(!hasSandbox || process.platform !== "linux")("the sandbox's network", () => {
  test("a listed server answers, and an unlisted one is never reached, with or around the proxy", async () => {
    const servers = await Promise.all(["127.0.0.1", "127.0.0.2", "127.0.0.1", "127.0.0.2"].map((host) => serve(host)));
    const [forwarded, proxied, ...unlisted] = servers;
    const rig = createRig({ agent: { sandbox: { hosts: [forwarded.address, proxied.address] } } });
    const { run } = await rig.worker();
    const allowed = await run(`curl -s ${forwarded.address} ${proxied.address}; curl -sp ${proxied.address}`);
    expect(allowed.text).toContain("outside".repeat(3));

    for (const { address, seen } of unlisted) {
      const ways = ["", "--noproxy '*'", "--noproxy ''", "--noproxy '' -p"];
      const { text } = await run(ways.map((way) => `curl -fs ${way} ${address}`).join("; "));
      expect(text).toContain(`ask for it with the allow_host tool and the host "${address}"`);
      expect(seen.connections).toBe(0);
    }
    expect((await run("true")).text).not.toContain("refused");
    expect((await run(`curl -sS ${unlisted[0].address}`)).text).toContain("localhost has only the servers");
    expect((await run("node -e 'dns.lookup(`a.invalid`, console.log)'")).text).toContain("The sandbox has no DNS");
  });

  test("a server answers later calls after its supervisor and proxy were killed, and no other session", async () => {
    const outside = await serve("127.0.0.2");
    const rig = createRig({ agent: { sandbox: { hosts: [outside.address] } } });
    const first = await rig.worker();
    const call = await first.newCall(START_SERVER);
    await first.execute.run(call, contextOf());
    await first.shell.stopIdleNetwork("ses_1", "aex_1");
    const { serving, proxyPort } = filesIn(rig).state.read();
    for (const pid of [rig.claimOf(call).supervisor.pid, serving.process.pid]) process.kill(pid, "SIGKILL");
    await until(async () => !(await isAlive(serving.process.pid)));

    const { run, shell } = await rig.worker();
    expect((await run(`curl -s localhost:3000 ${outside.address}`)).text).toContain("insideoutside");
    expect(filesIn(rig).state.read().proxyPort).toBe(proxyPort);
    const other = await createRig({ agent: { sandbox: true } }).worker();
    expect((await other.run("curl -s localhost:3000 || pgrep -x node || echo apart")).text).toMatch(/^apart/);

    expect((await run("grep -qx holdfast-init /proc/1/comm && exec pkill -f server.cjs")).exitCode).toBe(0);
    expect((await run("while kill -0 $(cat pid); do sleep 0.02; done; curl -s localhost:3000")).exitCode).toBe(7);
    const idle = filesIn(rig).state.read();
    await shell.stopIdleNetwork("ses_1", "aex_1");
    expect([idle.init, idle.serving.process].filter(isRunning)).toEqual([]);

    await run(START_SERVER);
    const last = filesIn(rig).state.read();
    await shell.stopExecution("ses_1", "aex_1");
    expect([last.init, last.serving.process].filter(isRunning)).toEqual([]);
  });

  test("lsof and fuser find the server of an earlier call by its port, and no other", async () => {
    const rig = createRig({ agent: { sandbox: true } });
    const { run } = await rig.worker();
    await run(START_SERVER);
    const finding = [
      ...["lsof -t -i:3000", "lsof -ti tcp:2999-3001", "lsof -nP -t -iTCP:80,3000 -sTCP:LISTEN", "lsof -ti"],
      ...["lsof -i :3000", "lsof -i -P"].map((lsof) => `${lsof} | grep LISTEN | awk '{print $2}'`),
      ...["fuser 3000/tcp", "fuser -n tcp 3000"],
    ];
    const missing = ["lsof -ti:300", "lsof -ti udp:3000", "lsof -ti:http", "lsof -ti -ac none", "fuser -k 3001/tcp"];
    const { text } = await run([...finding, ...missing.map((each) => `${each} 2>/dev/null || echo none`)].join("; "));
    expect(text).toContain(`${rig.read("pid").repeat(finding.length)}${"none\n".repeat(missing.length)}[exit code 0]`);

    const stop = "fuser -k 3000/tcp && while kill -0 $(cat pid); do sleep 0.02; done && curl -s localhost:3000";
    expect((await run(stop)).exitCode).toBe(7);
    expect(filesIn(rig).connections.read()).toBeUndefined();
  });

  test("the model is told why an allowed host could not be reached", async () => {
    const upstream = createServer().on("connect", (_, socket) => socket.end("HTTP/1.1 407 No\r\n\r\n"));
    await once(upstream.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void upstream.close());
    const rig = createRig({ agent: { sandbox: { hosts: ["allowed.test"] } } });
    const environment = { ...rig.scope.environment, https_proxy: `127.0.0.1:${upstream.address().port}` };
    const { run } = await rig.worker({ environment });
    expect((await run("curl -sS https://allowed.test")).text).toContain("own proxy wants another password");

    const running = run(`echo 1 > started; ${waitFor("killed")}; curl -sS https://allowed.test`);
    await rig.pidIn("started");
    await endProcess(filesIn(rig).state.read().serving.process, 0);
    rig.touch("killed");
    expect((await running).text).toContain("proxy stopped while this command ran");
  });

  test("a command sees other calls' processes, but not their files or variables, and cannot end the network", async () => {
    const rig = createRig({ agent: { sandbox: true } });
    const { run } = await rig.worker();
    await run("sleep 600 >/dev/null 2>&1 & echo $! > pid");
    const { init } = filesIn(rig).state.read();
    const look = "for p in 1 $(cat pid) $PPID; do ls /proc/$p/root/ || cat /proc/$p/environ || echo closed; done 2>&-";
    expect((await run(look)).text).toMatch(/^(closed\n){3}/);
    expect((await run("test -w /proc/sys/kernel/hostname || touch /run/holdfast/x")).exitCode).toBe(1);
    const signals = "for signal in HUP INT TERM USR1 ALRM KILL; do kill -$signal 1; done";
    expect((await run(`grep -qx holdfast-init /proc/1/comm && ${signals}`)).exitCode).toBe(0);
    expect((await run("kill -0 $(cat pid)")).exitCode).toBe(0);
    expect(filesIn(rig).state.read().init).toEqual(init);
  });

  test("where the network cannot start, commands run without one and the model is told why", async () => {
    const outside = await serve();
    const rig = createRig({ agent: { sandbox: { hosts: [outside.address] } } });
    // The network process cannot write its state there.
    mkdirSync(join(networkDirectory(rig.home, "ses_1", "aex_1"), "state.json"), { recursive: true });
    const { text } = await (await rig.worker()).run(`curl -sS ${outside.address}`);
    expect(text).toContain("The sandbox has no network on this machine (EISDIR");
    expect(outside.seen.connections).toBe(0);
  });

  test("npm installs from the user's mirror without seeing its token, and fails on a registry that is not allowed", async () => {
    const rig = createRig({ agent: { sandbox: { hosts: ["npm"] } } });
    mkdirSync(join(rig.root, "package"));
    writeFileSync(join(rig.root, "package/package.json"), '{"name":"tiny","version":"1.0.0"}');
    const tarball = execFileSync("tar", ["-cz", "-C", rig.root, "package"]);
    const mirror = await serve("127.0.0.2", ({ url, headers }) => {
      const version = { name: "tiny", version: "1.0.0", dist: { tarball: `http://${headers.host}/tiny.tgz` } };
      const listing = { name: "tiny", "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } };
      return url.endsWith(".tgz") ? tarball : JSON.stringify(listing);
    });
    const npmrc = [`registry=http://${mirror.address}/`, `//${mirror.address}/:_authToken=npm-token`, "audit=false"];
    writeFileSync(join(rig.userHome, ".npmrc"), [...npmrc, "update-notifier=false"].join("\r\n"));
    writeFileSync(join(rig.workspaceDir, "package.json"), "{}");
    const { run } = await rig.worker();

    expect((await run("npm install tiny")).exitCode).toBe(0);
    expect(readFileSync(join(rig.workspaceDir, "node_modules/tiny/package.json"), "utf8")).toContain("1.0.0");
    expect((await run("env; cat ~/.npmrc /run/holdfast/*")).text).not.toContain("npm-token");

    const other = await serve("127.0.0.2");
    const refused = await run(`npm install other --registry https://${other.address}`);
    expect(refused).toMatchObject({ exitCode: 1, text: expect.stringContaining(`the host "${other.address}"`) });
    expect(other.seen.connections).toBe(0);
  });

  test("the user's own proxy carries what is allowed, and commands never show its password", async () => {
    const upstream = await serve("127.0.0.1", ({ url }) => `fetched ${url}`);
    const rig = createRig({ agent: { sandbox: { hosts: ["allowed.test"] } } });
    const authority = join(rig.root, "authority.pem");
    const certificate = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----";
    writeFileSync(authority, `private part\n${certificate}\n`);
    const variables = { http_proxy: `http://me:pass%40word@${upstream.address}`, SSL_CERT_FILE: authority };
    const { run } = await rig.worker({ environment: { ...rig.scope.environment, ...variables } });

    expect((await run("curl -s allowed.test/a refused.test/b")).text).toContain("fetched http://allowed.test/a");
    const credentials = upstream.seen.requests.map(({ headers }) => headers["proxy-authorization"]);
    expect(credentials).toEqual([`Basic ${btoa("me:pass@word")}`]);
    expect((await run("env | grep -c pass%40word")).text).toMatch(/^0/);
    expect((await run('cat "$SSL_CERT_FILE"')).text).toMatch(new RegExp(`^${certificate}`));
    const outside = await run("echo $http_proxy", { leave_sandbox: true });
    expect(outside.text).toMatch(/^http:\/\/\[masked:http_proxy\.password\d?\]@127/);
  });
});

test("the Seatbelt profile opens the proxy's port and no other", () => {
  const layout = computeLayout({ ...createRig().scope, definition: {} }, "/scratch", {});
  const [, , profile] = seatbeltArgv(layout, ["true"], { proxyPort: 4321 });
  expect(profile.match(/.*network.*/g)).toEqual(['(allow network-outbound (remote tcp "localhost:4321"))']);
});

test("the mktemp for macOS writes in TMPDIR unless it is given a template", () => {
  const { root, workspaceDir } = createRig();
  const mktemp = (...args) =>
    execFileSync("/bin/sh", ["-c", MKTEMP, "mktemp", ...args], { cwd: workspaceDir, env: { TMPDIR: root } }).toString();
  expect(mktemp("-dt", "a b")).toContain(`${root}/a b.`);
  expect(mktemp()).toContain(`${root}/tmp.`);
  expect(mktemp("-d", "here.XXXX")).toMatch(/^here\./);
});
