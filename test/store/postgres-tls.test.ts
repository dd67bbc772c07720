import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { openPostgres } from "../../src/store/database/postgres.js";
import { openStore } from "../../src/store/open.js";
import { query, startPostgres, type TestPostgres, unprivileged } from "../fleet/postgres.js";
import { tempDir } from "../support/index.js";

let postgres: TestPostgres;
let [url, directory] = ["", ""];

/** Makes `<name>.crt` and `<name>.key` in the server's directory. Without an issuer it is an authority. */
function certify(name: string, issuer?: string): void {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
  const signed = issuer
    ? ["-CA", `${issuer}.crt`, "-CAkey", `${issuer}.key`, "-addext", "subjectAltName=IP:127.0.0.1"]
    : [];
  const args = ["req", "-x509", ...key, "-subj", `/CN=${name}`, "-out", `${name}.crt`, ...signed];
  execFileSync("openssl", args, { ...unprivileged(), cwd: directory, stdio: "pipe" });
}

async function serve(certificate: string | undefined): Promise<void> {
  const settings = {
    ssl: certificate ? "on" : "off",
    ssl_cert_file: `${certificate}.crt`,
    ssl_key_file: `${certificate}.key`,
  };
  for (const [name, value] of Object.entries(settings)) await query(url, `alter system set ${name} = '${value}'`);
  await postgres.restart();
}

beforeAll(async () => {
  postgres = await startPostgres();
  url = await postgres.createDatabase();
  [{ data_directory: directory }] = await query(url, "show data_directory");
  for (const authority of ["ours", "other"]) certify(authority);
  certify("server", "ours");
  certify("impostor", "other");
});
afterAll(() => postgres.close());

/** `tls` or `plain`, with any warning, or else the error. */
async function connect(parameters: string, { host = "127.0.0.1", home = tempDir(), env = {} } = {}): Promise<string> {
  const address = `${url.replace("127.0.0.1", host)}?${parameters.replace(/\w+\.crt/, `${directory}/$&`)}`;
  const database = await openPostgres(address, { HOME: home, ...env }, home).catch(
    (error) => `${error.code}: ${error.message}`,
  );
  if (typeof database === "string") return database;
  const own = sql<{ ssl: boolean }>`select ssl from pg_stat_ssl where pid = pg_backend_pid()`;
  const { rows } = await own.execute(database.reads).finally(database.close);
  return `${rows[0]?.ssl ? "tls" : "plain"}${database.warning ? `: ${database.warning}` : ""}`;
}

const NAMES_THE_ROOT = /^invalid_config: .*sslrootcert/;

test("with a private authority each mode connects where libpq would, and says what it did not verify", async () => {
  await serve("server");
  const cases: [string, RegExp, string?][] = [
    ["", /^tls$/],
    ["sslmode=disable", /^plain$/],
    ["sslmode=allow", /^tls: .*not verified/],
    ["sslmode=prefer", /^tls: .*not verified/],
    ["sslmode=require", /^tls: .*not verified.*sslrootcert/],
    ["sslmode=require&uselibpqcompat=true", /^tls$/],
    ["sslmode=no-verify", /^tls$/],
    ["sslmode=require&sslrootcert=ours.crt", /^tls$/],
    ["sslmode=require&sslrootcert=ours.crt", /^tls: .*not for its host name/, "localhost"],
    ["sslmode=require&sslrootcert=other.crt", NAMES_THE_ROOT],
    ["sslmode=require&sslrootcert=missing.crt", NAMES_THE_ROOT],
    ["sslmode=verify-ca", NAMES_THE_ROOT],
    ["sslmode=verify-ca&sslrootcert=ours.crt", /^tls$/, "localhost"],
    ["sslmode=verify-ca&sslrootcert=other.crt", NAMES_THE_ROOT],
    ["sslmode=verify-full", NAMES_THE_ROOT],
    ["sslmode=verify-full&sslrootcert=ours.crt&application_name=a%20b", /^tls$/],
    ["sslmode=verify-full&sslrootcert=ours.crt", /^invalid_config: .*host name/, "localhost"],
    ["sslrootcert=system", NAMES_THE_ROOT],
    ["ssl=true", NAMES_THE_ROOT],
    ["sslmode=requires", /^invalid_config: .*use one of/],
  ];
  for (const [parameters, outcome, host] of cases) {
    expect.soft(await connect(parameters, { host }), parameters).toMatch(outcome);
  }
});

test("whoever opens the store is told, once, that the server is not verified", async () => {
  await serve("server");
  const [home, onWarning] = [tempDir(), vi.fn()];
  const store = await openStore({
    home,
    databaseUrl: `${url}?sslmode=require`,
    environment: { HOME: home },
    onWarning,
  });
  await store.close();
  expect(onWarning.mock.calls).toEqual([[expect.stringContaining("not verified")]]);
});

test("libpq's variables and its usual root file count", async () => {
  await serve("server");
  const userHome = tempDir({ ".postgresql/.keep": "" });
  const env = { HOME: userHome, PGSSLMODE: "verify-full" };
  expect(await connect("", { env })).toMatch(NAMES_THE_ROOT);
  copyFileSync(join(directory, "ours.crt"), join(userHome, ".postgresql", "root.crt"));
  expect(await connect("", { env })).toBe("tls");
  const PGSSLROOTCERT = join(directory, "other.crt");
  expect(await connect("sslmode=require", { env: { ...env, PGSSLROOTCERT } })).toMatch(NAMES_THE_ROOT);
});

test("a server that was verified once is never taken unverified, and one without TLS only where the mode allows", async () => {
  const home = tempDir();
  await serve("server");
  expect(await connect("sslmode=require&sslrootcert=ours.crt", { home })).toBe("tls");
  await serve("impostor");
  expect(await connect("sslmode=require", { home })).toMatch(/sslrootcert.*verified before/);
  await serve(undefined);
  expect(await connect("sslmode=prefer", { home })).toMatch(/verified before/);
  expect(await connect("sslmode=prefer")).toMatch(/^plain: .*not encrypted/);
  expect(await connect("")).toBe("plain");
  expect(await connect("sslmode=require")).toMatch(/^invalid_config: .*does not support SSL/);
});
