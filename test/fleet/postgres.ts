import { type ChildProcess, execFile, execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, chownSync, mkdtempSync, renameSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { afterThisTest } from "../support/cleanup.js";
import { testPort } from "../support/ports.js";
import { removeDir } from "../support/temp-dir.js";
import { Hopeless, waitFor } from "../support/wait-for.js";
import { postgresProgram } from "./programs.js";

export type TestPostgres = Awaited<ReturnType<typeof startPostgres>>;

export async function query(url: string, text: string) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

/** Postgres refuses to run as root. */
export function unprivileged() {
  if (process.getuid?.() !== 0) return undefined;
  const idOf = (option: string) => Number(execFileSync("id", [option, "nobody"]));
  return { uid: idOf("-u"), gid: idOf("-g") };
}

/** A real server on loopback. Outside a test, call `close`. */
export async function startPostgres() {
  const directory = mkdtempSync(join(tmpdir(), "holdfast-postgres-"));
  const user = unprivileged();
  if (user) chownSync(directory, user.uid, user.gid);
  const options = { ...user, cwd: directory, env: { PATH: process.env.PATH } };
  const setUp = ["-D", "data", "-U", "holdfast", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
  await promisify(execFile)(postgresProgram("initdb"), setUp, options);
  const port = await testPort();
  const urlOf = (database: string) => `postgres://holdfast@127.0.0.1:${port}/${database}`;
  let server: ChildProcess | undefined;

  async function start(): Promise<void> {
    const settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=32MB"];
    const args = ["-D", "data", "-p", String(port), ...settings.flatMap((setting) => ["-c", setting])];
    const started = spawn(postgresProgram("postgres"), args, { ...options, stdio: ["ignore", "ignore", "pipe"] });
    server = started;
    let log = "";
    started.stderr.on("data", (text) => {
      log = (log + text).slice(-4000);
    });
    await waitFor("Postgres to serve", () => {
      if (started.exitCode !== null) throw new Hopeless(`Postgres ended as it started:\n${log}`);
      return query(urlOf("postgres"), "select 1").catch(() => undefined);
    });
  }

  /** An immediate shutdown, which for clients and for recovery is a crash. */
  async function crash(): Promise<void> {
    if (server?.exitCode !== null || server.signalCode !== null) return;
    server.kill("SIGQUIT");
    await once(server, "exit");
  }

  const close = () => crash().then(() => removeDir(directory));
  afterThisTest(close);
  await start();

  return {
    port,
    start,
    crash,
    close,
    restart: () => crash().then(start),
    /** Returns what puts the backup in place of the server's data, with or without a recovery from the archive. */
    async takeBaseBackup() {
      const backup = randomUUID();
      const args = ["-d", urlOf("postgres"), "-D", backup, "--checkpoint=fast", "--no-sync"];
      await promisify(execFile)(postgresProgram("pg_basebackup"), args, options);
      return async ({ newTimeline }: { newTimeline: boolean }): Promise<void> => {
        const data = join(directory, "data");
        await crash();
        removeDir(data);
        renameSync(join(directory, backup), data);
        if (newTimeline) {
          appendFileSync(join(data, "postgresql.auto.conf"), "restore_command = 'false'\nhot_standby = off\n");
          writeFileSync(join(data, "recovery.signal"), "");
          if (user) chownSync(join(data, "recovery.signal"), user.uid, user.gid);
        }
        await start();
      };
    },
    /** The URL of a new, empty database. It sorts as people do, which is not the order of bytes. */
    async createDatabase(): Promise<string> {
      const name = `test_${randomUUID().replaceAll("-", "")}`;
      const collation = "template template0 locale_provider icu icu_locale 'da-u-kn-true'";
      await query(urlOf("postgres"), `create database ${name} ${collation}`);
      return urlOf(name);
    },
  };
}
