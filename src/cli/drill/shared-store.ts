// The drill's corner of a deployment's Postgres and bucket. It never reads or writes anything else there.
import { randomBytes } from "node:crypto";
import { sql } from "kysely";
import type { Environment } from "../../domain/environment.js";
import { HoldfastError, messageOf } from "../../domain/errors.js";
import { argsToRun } from "../../domain/records.js";
import { openPostgres } from "../../store/postgres.js";
import { s3Blobs } from "../../store/s3-blobs.js";
import { tagIn } from "./scenario.js";

export interface SharedStore {
  /** Of its schema, and of its folder in the bucket. */
  name: string;
  environment: Environment;
  /** The commands that were last started on one of these hosts. */
  tagsStartedOn(hostIds: string[]): Promise<Set<string>>;
  close(options: { keep: boolean }): Promise<void>;
}

function inSchema(databaseUrl: string, schema: string): string {
  const [address, query] = databaseUrl.split(/\?(.*)/s);
  const parameters = new URLSearchParams(query);
  parameters.set("options", `${parameters.get("options") ?? ""} -c search_path=${schema}`.trim());
  return `${address}?${parameters}`;
}

export async function createSharedStore(databaseUrl: string, shell: Environment): Promise<SharedStore> {
  const name = `holdfast_drill_${randomBytes(8).toString("hex")}`;
  const blobUrl = shell.HOLDFAST_BLOB_URL?.replace(/\/$/, "");
  const bucket = blobUrl ? s3Blobs(blobUrl, shell) : undefined;
  await bucket?.list(name);
  const url = inSchema(databaseUrl, name);
  const database = await openPostgres(url);
  const { reads } = database;

  async function close({ keep }: { keep: boolean }): Promise<void> {
    try {
      if (keep) return;
      await sql`drop schema if exists ${sql.id(name)} cascade`.execute(reads);
      await bucket?.remove(name);
    } finally {
      await database.close();
    }
  }

  try {
    await sql`create schema if not exists ${sql.id(name)}`.execute(reads);
    // A pooler may drop the option, and the drill would then work among the deployment's rows.
    const { rows } = await sql<{ schema: string }>`select current_schema() as schema`.execute(reads);
    if (rows[0]?.schema !== name) throw new Error("the connection ignores its search_path");
  } catch (cause) {
    await close({ keep: false }).catch(() => {});
    const message = `The drill cannot work in a schema of its own (${messageOf(cause)}); give it a direct connection as a role that may create schemas.`;
    throw new HoldfastError("invalid_config", message, { cause });
  }

  return {
    name,
    environment: {
      HOLDFAST_DATABASE_URL: url,
      HOLDFAST_SECRET_KEY: randomBytes(32).toString("base64url"),
      ...(blobUrl && { HOLDFAST_BLOB_URL: `${blobUrl}/${name}` }),
    },
    async tagsStartedOn(hostIds) {
      const calls = await reads.selectFrom("calls").select(["hostId", "args", "editedArgs"]).execute();
      const theirs = calls.filter(({ hostId }) => hostId !== null && hostIds.includes(hostId));
      return new Set(theirs.map((call) => tagIn(argsToRun(call).command)));
    },
    close,
  };
}
