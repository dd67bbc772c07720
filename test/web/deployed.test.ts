// The main path as a team has it: single sign-on, nginx with its default buffering and TLS, Postgres, and both browsers.
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { firefox } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { findOnPath } from "../../src/os/programs.js";
import { startPostgres } from "../fleet/postgres.js";
import { fetched } from "../fleet/programs.js";
import { account, CLIENT_SECRET, startProvider } from "../server/oidc.js";
import { collect } from "../server/plane.js";
import { makeCertificate } from "../support/certificate.js";
import {
  afterThisTest,
  Hopeless,
  machineHas,
  startProcess,
  startTestStack,
  type TestStack,
  tempDir,
  testPort,
  waitFor,
  writeFiles,
} from "../support/index.js";
import { DESKTOP, findButton, newTab, PHONE, startBrowser, steadyCard } from "./browser.js";
import { findAccessibilityProblems, hasBrowser, run } from "./stage.js";

const firefoxPath = ["firefox-esr", "firefox"].map((name) => findOnPath(name, process.env)).find(Boolean);
const COMMAND = "echo once >> ran.txt; echo streamed-$((6 * 7)); until [ -e go ]; do sleep 0.1; done";

async function startProxy(port: number, upstream: string) {
  const { cert, key } = makeCertificate();
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((it) => `${it}_temp_path ${it};`);
  const directory = tempDir({
    "nginx.conf": `user root; daemon off; master_process off; pid pid; events {}
      http { access_log off; ${temporary.join(" ")}
        server { listen 127.0.0.1:${port} ssl; ssl_certificate ${cert}; ssl_certificate_key ${key};
          location / { proxy_pass ${upstream}; } } }`,
  });
  const program = findOnPath("nginx", process.env) ?? join(fetched("nginx"), "nginx");
  const proxy = startProcess(program, ["-p", directory, "-c", join(directory, "nginx.conf"), "-e", "stderr"]);
  await waitFor("nginx to listen", async () => {
    if (!proxy.isRunning()) throw new Hopeless((await proxy.finished).stderr);
    const socket = connect(port, "127.0.0.1");
    const answered = new Promise((resolve) =>
      socket.on("connect", () => resolve(true)).on("error", () => resolve(false)),
    );
    return answered.finally(() => socket.destroy());
  });
  return { close: () => proxy.kill() };
}

describe.runIf(hasBrowser)("behind a TLS proxy, on Postgres", () => {
  let stack: TestStack;
  let [provider, postgres, proxy, publicUrl] = [];
  beforeAll(async () => {
    const port = await testPort();
    publicUrl = `https://localhost:${port}/`;
    [provider, postgres] = await Promise.all([startProvider(publicUrl), startPostgres()]);
    const sso = { issuer: provider.issuer, client_id: "holdfast", client_secret_env: "SSO_SECRET" };
    const config = { public_url: publicUrl, sso: { ...sso, roles: { admin: ["platform"] } } };
    stack = await startTestStack({
      script: ({ step }) => (step === 0 ? { text: "I need this.", calls: [run(COMMAND)] } : "All done."),
      homeFiles: { "config.json": JSON.stringify(config) },
      env: { HOLDFAST_DATABASE_URL: await postgres.createDatabase() },
      serverEnv: { SSO_SECRET: CLIENT_SECRET },
    });
    proxy = await startProxy(port, stack.url);
  });
  afterAll(async () => {
    await stack?.close();
    await Promise.all([proxy?.close(), provider?.stop(), postgres?.close()]);
  });

  async function followMainPath(browser, device) {
    afterThisTest(() => browser.close());
    const { page, faults } = await newTab(browser, publicUrl, { ...device, ignoreHTTPSErrors: true });
    const directory = tempDir({ "README.md": "A project.\n" });
    const signIn = () => page.getByRole("button", { name: "Continue with 127.0.0.1" }).click();

    provider.account = undefined;
    await page.goto(`${publicUrl}#/new`);
    await signIn();
    await page.getByRole("alert").getByText("access_denied").waitFor();
    expect(await findAccessibilityProblems(page)).toEqual([]);
    provider.account = account("lead", ["platform"]);
    await signIn();
    await page.locator("textarea").first().fill("Run it");
    expect(page.url()).toBe(`${publicUrl}#/new`);
    await page.getByLabel("Directory on the worker").fill(directory);
    await findButton(page, "Start").click();

    await findButton(await steadyCard(page, "echo once"), "Approve").click();
    await page.getByText("streamed-42").waitFor();
    await stack.client.executions.list().then(({ items }) => expect(items[0].phase).toBe("IN_PROGRESS"));
    writeFiles(directory, { go: "" });
    await page.getByText("All done.").waitFor();
    expect(await findAccessibilityProblems(page)).toEqual([]);
    expect(readFileSync(join(directory, "ran.txt"), "utf8")).toBe("once\n");

    const token = await page.evaluate(() => localStorage.getItem("holdfast.token"));
    await page.locator("[popovertarget=account-menu]").click();
    await findButton(page, "Copy for the terminal").click();
    await page.getByText("Paste it into a shell").waitFor();
    if (device === PHONE) {
      await page.context().grantPermissions(["clipboard-read"]);
      const copied = await page.evaluate(() => navigator.clipboard.readText());
      expect(copied).toBe(`export HOLDFAST_URL='${publicUrl}' HOLDFAST_TOKEN=${token}`);
    }
    await findButton(page, "Sign out").click();
    const headers = { authorization: `Bearer ${token}` };
    await waitFor("the sign-in to end", async () => (await fetch(`${stack.url}/v1/me`, { headers })).status === 401);
    const trail = (await collect(stack.client.audit())).slice(-4).map(({ by, action }) => `${by} ${action}`);
    expect(trail).toEqual(["sign_in", "submit", "approve", "sign_out"].map((action) => `lead@example.com ${action}`));
    expect(faults.filter((fault) => !fault.startsWith(`called ${provider.issuer}/`))).toEqual([]);
  }

  test("a person signs in, starts a task, approves and follows it in Chromium, on a phone", async () => {
    await followMainPath(await startBrowser(), PHONE);
  });

  // From 1.65 on, Playwright sends a command that Firefox ESR 153 does not know.
  test.runIf(machineHas(firefoxPath))("and in Firefox", async () => {
    await followMainPath(await firefox.launch({ channel: "moz-firefox", executablePath: firefoxPath }), DESKTOP);
  });
});
