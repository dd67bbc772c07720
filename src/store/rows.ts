import { CamelCasePlugin, type PluginTransformQueryArgs, type RootOperationNode, type UnknownRow } from "kysely";
import { BOOLEAN_COLUMNS, JSON_COLUMNS, type Row } from "./tables.js";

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
  sqlNameOf(identifier: string): string {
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
