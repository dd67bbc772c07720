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

/** A row can hold megabytes, and each statement is a round trip while the tables are locked. */
const BATCH_ROWS = 50;

async function* readBatches<Row extends { id: string }>(queries: Queries, select: string): AsyncGenerator<Row[], void> {
  for (let after: string | undefined = ""; after !== undefined; ) {
    const page = sql<Row>`select * from (${sql.raw(select)}) found where id > ${after} order by id limit ${BATCH_ROWS}`;
    const rows: Row[] = (await page.execute(queries)).rows;
    if (rows.length > 0) yield rows;
    after = rows.at(-1)?.id;
  }
}

const toValues = (rows: (string | null)[][]) => sql`values ${sql.join(rows.map((row) => sql`(${sql.join(row)})`))}`;

/** Makes what is stored already searchable. Which branch a user's directory was on is not known any more. */
export async function indexStoredRuns(queries: Queries): Promise<void> {
  const insertTexts = (rows: string[][]) => sql`insert into search_texts ${toValues(rows)}`.execute(queries);
  const setById = (table: string, column: string, rows: [id: string, value: string | null][]) =>
    sql`update ${sql.id(table)} set ${sql.id(column)} = column2 from (${toValues(rows)}) given
      where id = column1`.execute(queries);

  const executions = `select e.id, session_id, workspace, submitter, message from executions e
    join sessions s on s.id = session_id join execution_inputs on execution_id = e.id`;
  for await (const batch of readBatches<StoredExecution>(queries, executions)) {
    const runs = batch.map(({ workspace: { repo, path = null, ref = null }, ...run }) => ({
      ...run,
      repository: repo === undefined ? path : withoutCredentials(repo),
      branch: ref,
    }));
    await setById(
      "sessions",
      "repository",
      runs.map((run) => [run.sessionId, run.repository]),
    );
    await setById(
      "executions",
      "branch",
      runs.map((run) => [run.id, run.branch]),
    );
    await insertTexts(
      runs.flatMap(({ id, message: task, repository: place, submitter, branch }) =>
        Object.entries({ task, place, person: submitter.name, branch }).map(([field, text]) => [
          id,
          field,
          foldTexts([text]),
        ]),
      ),
    );
  }
  await sql`update offers set repository = (select repository from sessions where id = offers.session_id),
    branch = (select branch from executions where id = offers.execution_id)`.execute(queries);

  const calls = `select id, execution_id, tool, args, edited_args, message from calls
    where tool = 'execute' or hold <> 'null'`;
  for await (const batch of readBatches<StoredCall>(queries, calls)) {
    await insertTexts(
      batch.map(({ id, executionId, tool, args, editedArgs, message }) => [
        executionId,
        id,
        foldTexts(tool === "execute" ? [args.command, editedArgs?.command] : [message]),
      ]),
    );
  }
}
