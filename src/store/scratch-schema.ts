// A Postgres schema of the drill's own, beside a deployment's.
import { sql } from "kysely";
import type { Environment } from "../domain/environment.js";
import { errorMessage, HoldfastError } from "../domain/errors.js";
import { openPostgres } from "./database/postgres.js";

export async function createScratchSchema(databaseUrl: string, name: string, environment: Environment) {
  const url = inSchema(databaseUrl, name);
  const database = await openPostgres(url, environment);
  const { reads } = database;

  async function close({ keep }: { keep: boolean }): Promise<void> {
    try {
      if (!keep) await sql`drop schema if exists ${sql.id(name)} cascade`.execute(reads);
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
    const message = `The drill cannot work in a schema of its own (${errorMessage(cause)}); give it a direct connection as a role that may create schemas.`;
    throw new HoldfastError("invalid_config", message, { cause });
  }

  return {
    /** Opens a store in the schema. */
    url,
    /** The calls that were last started on one of these hosts. */
    async listCallsStartedOn(hostIds: string[]) {
      const calls = await reads.selectFrom("calls").select(["hostId", "args", "editedArgs"]).execute();
      return calls.filter(({ hostId }) => hostId !== null && hostIds.includes(hostId));
    },
    close,
  };
}

function inSchema(databaseUrl: string, schema: string): string {
  const [address, query] = databaseUrl.split(/\?(.*)/s);
  const parameters = new URLSearchParams(query);
  parameters.set("options", `${parameters.get("options") ?? ""} -c search_path=${schema}`.trim());
  return `${address}?${parameters}`;
}
