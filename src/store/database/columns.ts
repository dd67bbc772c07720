import {
  CamelCasePlugin,
  type ColumnType,
  type Kysely,
  type PluginTransformQueryArgs,
  type RootOperationNode,
  type UnknownRow,
} from "kysely";
import type { Records } from "../records.js";

/** Columns that hold JSON text, in whichever table. Free text is among them: JSON keeps NUL and lone surrogates intact. */
const JSON_COLUMNS = [
  "approvers",
  "args",
  "attachments",
  "background",
  "body",
  "comment",
  "definition",
  "detail",
  "editedArgs",
  "engineState",
  "error",
  "grantedTools",
  "harnesses",
  "hold",
  "inherited",
  "interrupted",
  "manifest",
  "message",
  "opener",
  "operatorPolicy",
  "outcome",
  "output",
  "outputSchema",
  "payload",
  "prepared",
  "rationale",
  "result",
  "shown",
  "submitter",
  "terms",
  "text",
  "title",
  "usage",
  "variables",
  "wait",
  "workspace",
] as const;

/** SQLite gives these back as numbers. */
const BOOLEAN_COLUMNS = ["acceptDrift", "alwaysAllow", "delivered", "inEngine", "mayHaveRun", "steering", "turnOpen"];

type JsonColumn = (typeof JSON_COLUMNS)[number];

/** A record, or part of one, as it is written. */
type Row<Fields> = { [Name in keyof Fields]: Name extends JsonColumn ? string : Fields[Name] };

type Table<Fields> = {
  [Name in keyof Fields]: Name extends JsonColumn ? ColumnType<Fields[Name], string, string> : Fields[Name];
};

const jsonColumns = new Set<string>(JSON_COLUMNS);
const booleanColumns = new Set(BOOLEAN_COLUMNS);

/** Encodes a record's JSON columns for an insert or an update. */
export function toRow<const Fields extends object>(fields: Fields): Row<Fields> {
  const row: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(fields)) {
    if (value !== undefined) row[name] = jsonColumns.has(name) ? JSON.stringify(value) : value;
  }
  return row as Row<Fields>;
}

/** Turns rows back into records: camelCase names, JSON parsed, and booleans as such. */
class RecordsPlugin extends CamelCasePlugin {
  /** For a dialect's compiler. Renaming there spares the copy of each query that the base class would make. */
  toSqlName(identifier: string): string {
    return this.snakeCase(identifier);
  }

  override transformQuery({ node }: PluginTransformQueryArgs): RootOperationNode {
    return node;
  }

  protected override mapRow(row: UnknownRow): UnknownRow {
    const record: UnknownRow = {};
    for (const column in row) {
      const name = this.camelCase(column);
      const value = row[column];
      if (typeof value === "string" && jsonColumns.has(name)) record[name] = JSON.parse(value);
      else record[name] = typeof value === "number" && booleanColumns.has(name) ? value === 1 : value;
    }
    return record;
  }
}

export const records = new RecordsPlugin();

export type Tables = { [Name in keyof Records]: Table<Records[Name]> };
export type Queries = Kysely<Tables>;
