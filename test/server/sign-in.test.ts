import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { checkSso } from "../../src/cli/diagnostics/sso-check.js";
import { createClient } from "../../src/client/index.js";
import { createTransport } from "../../src/client/transport.js";
import { loadOperatorFile, pickOperatorSecrets } from "../../src/config/operator-file.js";
import { toPerson } from "../../src/control/access.js";
import { loadCurrentCaller } from "../../src/control/tokens.js";
import { LIMITS } from "../../src/domain/limits.js";
import { readTree, tempDir } from "../support/index.js";
import { account, CLIENT_SECRET, startProvider } from "./oidc.js";
import { collect, outcomeOf, withTemporal } from "./plane.js";

const { startPlane } = withTemporal();

const PUBLIC_URL = "https://holdfast.example.com";
const ROLES = { admin: ["platform"], approver: ["leads", "on call"], viewer: ["everyone"] };
const HOUR_MS = 3_600_000;

const newVerifier = () => randomBytes(32).toString("base64url");
const post = (url: string, path: string, body?: object, token = "none") =>
  createTransport({ url, token }).open("POST", `/auth/${path}`, { body });

async function setUp(sso = {}, providerSettings = {}) {
  const provider = await startProvider(`${PUBLIC_URL}/`, providerSettings);
  const definition = { issuer: provider.issuer, client_id: "holdfast", client_secret_env: "SECRET", roles: ROLES };
  const options = {
    operator: { public_url: PUBLIC_URL, sso: { ...definition, ...sso } },
    environment: { SECRET: CLIENT_SECRET },
  };
  const plane = await startPlane(options);
  async function begin(who) {
    provider.account = who;
    const verifier = newVerifier();
    const { url } = await (await post(plane.url, "start", { verifier })).json();
    return { verifier, query: await provider.visit(url) };
  }
  async function finish(attempt, url = plane.url) {
    const { id, token } = await (await post(url, "finish", attempt)).json();
    return { ...createClient({ url, token }), tokenId: id, token };
  }
  const roleWhileAway = (name: string) =>
    loadCurrentCaller(plane, "org_local", toPerson("org_local", name)).then(
      ({ role }) => role,
      () => "none",
    );
  return { ...plane, options, provider, begin, finish, roleWhileAway, signIn: async (who) => finish(await begin(who)) };
}

test("groups give the highest of their roles, the audit trail names the person, and tokens still work", async () => {
  const { signIn, submit, hold, owner, person, logged, home } = await setUp();
  const lead = await signIn(account("lead", ["everyone", "on call"]));
  const guest = await signIn(account("guest", "everyone"));
  expect(await lead.me()).toMatchObject({ name: "lead@example.com", role: "approver", expires_at: expect.any(String) });
  expect((await (await person("ci", "submitter")).me()).role).toBe("submitter");

  const { id, binding } = await hold(await submit(), "git push");
  expect(await outcomeOf(guest.approvals.decide(id, { action: "approve", binding }))).toBe("forbidden");
  await lead.approvals.decide(id, { action: "approve", binding });
  const trail = (await collect(owner.audit())).map(({ by, action }) => `${by} ${action}`);
  expect(trail.filter((entry) => entry.startsWith("lead"))).toEqual([
    "lead@example.com sign_in",
    "lead@example.com approve",
  ]);
  const kept = [...logged, ...readTree(home).values()].join();
  expect([lead.token, CLIENT_SECRET].filter((secret) => kept.includes(secret))).toEqual([]);
});

test("one person has one vote, by sign-in, by token and after a change of address", async () => {
  const { signIn, submit, hold, person, owner } = await setUp();
  const { id, binding } = await hold(await submit(), "git push", { approvers: 2 });
  const selves = [
    await signIn(account("lead", ["leads"])),
    await signIn(account("lead", ["leads"], { email: "renamed@example.com" })),
    await person("Lead@example.com", "approver"),
  ];
  for (const self of selves) await self.approvals.decide(id, { action: "approve", binding });
  expect(await owner.approvals.get(id)).toMatchObject({ state: "open", approved_by: ["lead@example.com"] });
  await (await signIn(account("other", ["leads"]))).approvals.decide(id, { action: "approve", binding });
  expect((await owner.approvals.get(id)).state).toBe("approved");
});

test("whoever the provider does not vouch for, or has no role, is told why and gets no token", async () => {
  const { signIn, count } = await setUp();
  await signIn(account("lead", ["leads"]));
  const longest = "a".repeat(LIMITS.signIn.nameChars);
  for (const [who, why] of [
    [undefined, "access_denied"],
    [account("a", ["Leads", "others"]), "in no group with a role"],
    [account("a", undefined), 'names no "groups"'],
    [account("a", ["leads"], { email_verified: false }), "has not verified"],
    [account("a", ["leads"], { email_verified: "false" }), "has not verified"],
    [account("a", ["leads"], { email_verified: undefined }), "has not verified"],
    [account("a", ["leads"], { email: "LEAD@example.com" }), "Another account"],
    ...[undefined, "Owner", "a\u001b[2J@example.com", `${longest}a`].map((email) => [
      account("a", ["leads"], { email }),
      "cannot be a name",
    ]),
  ]) {
    await expect(signIn(who)).rejects.toMatchObject({ code: "sign_in_failed", message: expect.stringContaining(why) });
  }
  expect(await count("tokens")).toBe(1);
  await signIn(account("a", ["leads"], { email: longest }));
});

test("an answer serves once, only the attempt that asked for it, and on any control plane", async () => {
  const { begin, finish, options, home } = await setUp();
  const [mine, theirs] = [await begin(account("a", ["leads"])), await begin(account("b", ["platform"]))];
  const withMyState = new URLSearchParams(theirs.query);
  withMyState.set("state", new URLSearchParams(mine.query).get("state"));
  for (const query of [theirs.query, `?${withMyState}`, "", "?code=x"])
    expect(await outcomeOf(finish({ ...mine, query }))).toBe("sign_in_failed");
  expect(await outcomeOf(finish({ ...mine, query: "x".repeat(LIMITS.api.smallBytes) }))).toBe("too_large");

  const second = await startPlane({ ...options, home });
  expect((await (await finish(mine, second.url)).me()).name).toBe("a@example.com");
  await expect(finish(mine)).rejects.toThrow("invalid_grant");
});

test("a sign-in ends with its streams when its time is up, and the role lasts a while for what runs unattended", async () => {
  const { signIn, submit, clock, roleWhileAway, count } = await setUp();
  const lead = await signIn(account("lead", ["leads"]));
  const events = lead.executions.events((await submit()).id);
  await events.next();
  clock.aheadMs = LIMITS.signIn.defaultSessionHours * HOUR_MS - 60_000;
  await lead.me();
  clock.aheadMs += 60_000;
  await expect(collect(events)).rejects.toThrow("sign in again");
  expect(await roleWhileAway("lead@example.com")).toBe("approver");
  clock.aheadMs += LIMITS.signIn.standingMs;
  expect(await roleWhileAway("lead@example.com")).toBe("none");
  await signIn(account("lead", ["leads"]));
  expect(await count("tokens")).toBe(1);
});

test("a change of groups, a revocation and a sign-out each reach the right sign-ins", async () => {
  const { signIn, url, owner, person, roleWhileAway } = await setUp();
  const laptop = await signIn(account("lead", ["platform"]));
  const phone = await signIn(account("lead", ["everyone"]));
  expect((await laptop.me()).role).toBe("viewer");

  const machine = await person("ci", "viewer");
  for (const { token } of [phone, machine]) await post(url, "sign-out", undefined, token);
  const check = (...clients) => Promise.all(clients.map((client) => outcomeOf(client.me())));
  expect(await check(laptop, phone, machine)).toEqual(["ok", "unauthorized", "ok"]);

  await owner.tokens.revoke(phone.tokenId);
  expect([await check(laptop), await roleWhileAway("lead@example.com")]).toEqual([["unauthorized"], "none"]);

  const again = await signIn(account("lead", ["leads"]));
  await expect(signIn(account("lead", []))).rejects.toThrow("no group");
  expect([await check(again), await roleWhileAway("lead@example.com")]).toEqual([["unauthorized"], "none"]);
});

test.for([
  ["keeps no secret", { client_secret_env: undefined }, { client: { token_endpoint_auth_method: "none" } }],
  ["takes the secret only in a header", {}, { clientAuthMethods: ["client_secret_basic"] }],
  ["puts all in the ID token", {}, { features: { devInteractions: { enabled: false }, userinfo: { enabled: false } } }],
])("a provider that %s works, with claims of the operator's choice", async ([, sso, settings]) => {
  const claims = { name_claim: "nickname", groups_claim: "realm.roles", org_id: "org_payments" };
  const { signIn, options } = await setUp({ ...sso, ...claims }, settings);
  expect(await checkSso(options.operator, options.environment)).toMatchObject([{ status: "ok" }]);
  const person = await signIn({ sub: "1", nickname: "lead-é", realm: { roles: ["platform"] } });
  expect(await person.me()).toMatchObject({ name: "lead-é", role: "admin", org_id: "org_payments", operator: false });
});

test("a provider that is away is named, holds up no token, and is used once it is back", async () => {
  const { provider, signIn, owner } = await setUp();
  await provider.stop();
  await expect(signIn(account("lead", ["leads"]))).rejects.toThrow(/127\.0\.0\.1:\d+ .*ECONNREFUSED/);
  await owner.me();
  await provider.start();
  await signIn(account("lead", ["leads"]));
});

test("doctor finds a wrong secret, client or issuer, and the secret is among what is masked", async () => {
  const { operator, environment } = (await setUp()).options;
  const check = (sso, SECRET = CLIENT_SECRET) =>
    checkSso({ ...operator, sso: { ...operator.sso, ...sso } }, { SECRET });
  expect(await check({})).toEqual([{ status: "ok", detail: expect.stringContaining(`${PUBLIC_URL}/`) }]);
  await expect(check({}, "an old one")).rejects.toThrow("invalid_client");
  await expect(check({ client_id: "other" })).rejects.toThrow("invalid_client");
  await expect(check({ issuer: `${operator.sso.issuer}/realm` })).rejects.toThrow("check sso.issuer");
  expect(pickOperatorSecrets({ ...environment, OTHER: "x" }, operator)).toEqual(environment);
});

test("settings that cannot work are refused at the start, with the cause", async () => {
  const sso = { issuer: "https://id.example.com", client_id: "holdfast", roles: ROLES };
  const load = (more) => loadOperatorFile(tempDir({ "config.json": JSON.stringify({ sso: { ...sso, ...more } }) }));
  const { sessionHours, words, wordChars } = LIMITS.signIn;
  await load({ session_hours: sessionHours, scopes: Array(words).fill("a"), client_id: "a".repeat(wordChars) });
  for (const [more, why] of [
    [{ issuer: "http://id.example.com" }, "Use https"],
    [{ issuer: "http://localhost.example.com" }, "Use https"],
    [{ client_secret_env: "PATH" }, "Commands get this variable"],
    [{ roles: { admin: [] } }, "at least one role"],
    [{ roles: { admins: ["a"] } }, "admins"],
    [{ session_hours: sessionHours + 1 }, "session_hours"],
    [{ scopes: Array(words + 1).fill("a") }, "scopes"],
    [{ client_id: "a".repeat(wordChars + 1) }, "client_id"],
  ])
    await expect(load(more)).rejects.toThrow(why);
  await expect(startPlane({ operator: { sso } })).rejects.toThrow("public_url");
  const operator = { public_url: PUBLIC_URL, sso: { ...sso, client_secret_env: "SECRET" } };
  await expect(startPlane({ operator })).rejects.toThrow("SECRET, which is not set");
});
