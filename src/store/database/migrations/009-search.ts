import { sql } from "kysely";
import { withoutCredentials } from "../../../domain/credentials.js";
import type { JsonObject } from "../../../domain/json.js";
import { foldTexts } from "../../../domain/search.js";
import type { Queries } from "../columns.js";

export const search = `
alter table sessions add column repository text;
alter table executions add column branch text;
alter table offers add column repository text;
alter table offers add column branch text;

create table search_texts (
  execution_id text not null references executions on delete cascade, field text not null, folded text not null,
  primary key (execution_id, field)
);
`;

interface StoredExecution {
  id: string;
  sessionId: string;
  workspace: { path?: string; repo?: string; ref?: string };
  submitter: { name: string };
  message: string;
}

interface StoredCall {
  id: string;
  executionId: string;
  tool: string;
  args: JsonObject;
  editedArgs: JsonObject | null;
  message: string;
}

/** A row can hold megabytes. */
const ROWS_PER_READ = 20;

async function* readAll<Row extends { id: string }>(queries: Queries, select: string): AsyncGenerator<Row, void> {
  for (let after: string | undefined = ""; after !== undefined; ) {
    const page = sql<Row>`select * from (${sql.raw(select)}) found where id > ${after} order by id limit ${ROWS_PER_READ}`;
    const rows: Row[] = (await page.execute(queries)).rows;
    yield* rows;
    after = rows.at(-1)?.id;
  }
}

/** Makes what is stored already searchable. Which branch a user's directory was on is not known any more. */
export async function indexStoredRuns(queries: Queries): Promise<void> {
  async function insertTexts(executionId: string, fields: Record<string, unknown[]>): Promise<void> {
    const values = Object.entries(fields).map(([field, texts]) => sql`(${executionId}, ${field}, ${foldTexts(texts)})`);
    await sql`insert into search_texts values ${sql.join(values)}`.execute(queries);
  }

  const executions = `select e.id, session_id, workspace, submitter, message from executions e
    join sessions s on s.id = session_id join execution_inputs on execution_id = e.id`;
  for await (const { id, sessionId, workspace, submitter, message } of readAll<StoredExecution>(queries, executions)) {
    const repository = workspace.repo === undefined ? (workspace.path ?? null) : withoutCredentials(workspace.repo);
    const branch = workspace.ref ?? null;
    await sql`update sessions set repository = ${repository} where id = ${sessionId}`.execute(queries);
    await sql`update executions set branch = ${branch} where id = ${id}`.execute(queries);
    await sql`update offers set repository = ${repository}, branch = ${branch} where execution_id = ${id}`.execute(
      queries,
    );
    await insertTexts(id, { task: [message], place: [repository], person: [submitter.name], branch: [branch] });
  }

  const calls = `select id, execution_id, tool, args, edited_args, message from calls
    where tool = 'execute' or hold <> 'null'`;
  for await (const { id, executionId, tool, args, editedArgs, message } of readAll<StoredCall>(queries, calls))
    await insertTexts(executionId, { [id]: tool === "execute" ? [args.command, editedArgs?.command] : [message] });
}
