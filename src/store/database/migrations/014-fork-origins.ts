import { sql } from "kysely";
import type { Queries } from "../columns.js";

/** Until now only the audit trail said where a fork came from. */
export async function recordForkOrigins(queries: Queries): Promise<void> {
  const forks = sql<{ executionId: string; detail: { session_id: string } }>`
    select execution_id, detail from audit where action = 'fork'`;
  for (const { executionId, detail } of (await forks.execute(queries)).rows) {
    const inherited = JSON.stringify({ forkedFrom: executionId, model: null, mode: null, agentFile: null });
    await sql`update sessions set inherited = ${inherited} where id = ${detail.session_id} and inherited is null`.execute(
      queries,
    );
  }
}
