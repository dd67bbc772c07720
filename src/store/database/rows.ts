// The shapes that most queries have. Anything else is written with Kysely, from `query()` or from the start.
import { setImmediate } from "node:timers/promises";
import {
  type ComparisonOperator,
  type Expression,
  type ExpressionBuilder,
  type Kysely,
  type SelectQueryBuilder,
  sql,
} from "kysely";
import type { PageRange, Records } from "../records.js";
import type { Reader, Transaction } from "../store.js";
import { type Tables, toRow } from "./columns.js";
import { countThatFit, storedBytes } from "./sizes.js";

type Column<Table extends keyof Records> = keyof Records[Table] & string;

type Condition<Value> =
  | Value
  | readonly ["<" | "<=" | ">" | ">=" | "like" | "is not", Value]
  | readonly ["in" | "not in", readonly Value[] | Expression<unknown>];

/** All must hold. A bare value means equality, null `is null`, and an array `[operator, operand]`. Undefined matches no row. */
type Filter<Table extends keyof Records> = { [Name in Column<Table>]?: Condition<Records[Table][Name]> };

/** Kysely cannot follow a table's name through a type parameter, so the signatures here do the checking. */
type AnyTables = Record<string, Record<string, unknown>>;
const untyped = ({ db }: Reader) => db as unknown as Kysely<AnyTables>;

const BATCH_BYTES = 4 * 2 ** 20;

/** The rows of a table that match a filter. Nothing is read or written until a method is called. */
export const rows = <Table extends keyof Records>(reader: Reader, table: Table, filter: Filter<Table> = {}) =>
  new Rows(untyped(reader), table, filter);

class Rows<Table extends keyof Records> {
  constructor(
    private readonly db: Kysely<AnyTables>,
    private readonly table: Table,
    private readonly filter: Filter<Table>,
  ) {}

  private readonly matches = (row: ExpressionBuilder<AnyTables, string>) =>
    row.and(
      Object.entries(this.filter).map(([column, condition]) => {
        const [operator, operand] = Array.isArray(condition) ? condition : [condition === null ? "is" : "=", condition];
        return row(`${this.table}.${column}`, operator as ComparisonOperator, operand);
      }),
    );

  private from() {
    return this.db.selectFrom<string>(this.table).where(this.matches);
  }

  /** A query with no columns yet, to go on with. */
  query() {
    return this.from() as unknown as SelectQueryBuilder<Tables, Table, object>;
  }

  async find(): Promise<Records[Table] | undefined> {
    return (await this.list())[0];
  }

  async exists(): Promise<boolean> {
    return (await this.from().select(sql.lit(1).as("one")).limit(1).execute()).length > 0;
  }

  /** For a row that must exist. */
  async load(): Promise<Records[Table]> {
    return (await this.from().selectAll().executeTakeFirstOrThrow()) as unknown as Records[Table];
  }

  async list(...orderBy: Column<Table>[]): Promise<Records[Table][]> {
    const ordered = orderBy.reduce((query, column) => query.orderBy(column), this.from());
    return (await ordered.selectAll().execute()) as unknown as Records[Table][];
  }

  /** Only these columns of each row. */
  async pick<Name extends Column<Table>>(...columns: Name[]): Promise<Pick<Records[Table], Name>[]> {
    return (await this.from().select<string>(columns).execute()) as Pick<Records[Table], Name>[];
  }

  async values<Name extends Column<Table>>(column: Name): Promise<Records[Table][Name][]> {
    return (await this.pick(column)).map((row) => row[column]);
  }

  async value<Name extends Column<Table>>(column: Name): Promise<Records[Table][Name] | undefined> {
    return (await this.values(column))[0];
  }

  /** A query for one page in the order of `key`, with no columns yet. */
  pageQuery<Key extends Column<Table>>(
    key: Key[],
    { after, limit }: PageRange<Pick<Records[Table], NoInfer<Key>>>,
    direction: "asc" | "desc" = "asc",
  ) {
    const columns = key.map((column) => sql.ref(`${this.table}.${column}`));
    const page = columns.reduce((query, column) => query.orderBy(column, direction), this.query()).limit(limit);
    if (!after) return page;
    const last = sql`(${sql.join(key.map((column) => after[column]))})`;
    return page.where(sql`(${sql.join(columns)})`, direction === "asc" ? ">" : "<", last);
  }

  async page<Key extends Column<Table>>(
    key: Key[],
    range: PageRange<Pick<Records[Table], NoInfer<Key>>>,
    direction?: "asc" | "desc",
  ): Promise<Records[Table][]> {
    return (await this.pageQuery(key, range, direction).selectAll().execute()) as unknown as Records[Table][];
  }

  /** A page of rows that may be large, loaded a few megabytes or one row at a time. */
  async *pageInBatches<Key extends Column<Table>>(
    key: Key[],
    { after, limit }: PageRange<Pick<Records[Table], NoInfer<Key>>>,
    largeColumns: readonly Column<Table>[],
    direction?: "asc" | "desc",
  ): AsyncGenerator<Records[Table][], void> {
    for (;;) {
      const rest = this.pageQuery(key, { after, limit }, direction) as unknown as ReturnType<typeof this.from>;
      const sizes = await rest.select(storedBytes(largeColumns)).execute();
      const { count } = countThatFit(sizes, BATCH_BYTES);
      const batch = count > 0 ? await this.page(key, { after, limit: count }, direction) : [];
      yield batch;
      if (count === sizes.length) return;
      [after, limit] = [batch.at(-1) ?? after, limit - batch.length];
      // SQLite answers without a pause.
      await setImmediate();
    }
  }

  /** One more than the highest `position`, from 1. */
  async nextPosition(): Promise<number> {
    const next = this.from().select(sql<number>`coalesce(max(position), 0) + 1`.as("position"));
    return (await next.executeTakeFirstOrThrow()).position;
  }

  /** False if no row matched. */
  async tryUpdate(changes: Partial<Records[Table]>): Promise<boolean> {
    const update = this.db.updateTable<string>(this.table).set(toRow<object>(changes)).where(this.matches);
    return (await update.executeTakeFirstOrThrow()).numUpdatedRows > 0n;
  }

  async update(changes: Partial<Records[Table]>): Promise<void> {
    await this.tryUpdate(changes);
  }

  /** False if no row matched. */
  async tryDelete(): Promise<boolean> {
    const deletion = this.db.deleteFrom<string>(this.table).where(this.matches);
    return (await deletion.executeTakeFirstOrThrow()).numDeletedRows > 0n;
  }

  async delete(): Promise<void> {
    await this.tryDelete();
  }
}

/** Fails on a row that is there already, unless `onConflict` keeps that row or updates the one with the same `key`. */
export async function insertRow<Table extends keyof Records>(
  tx: Transaction,
  table: Table,
  record: Records[Table],
  onConflict?: "keep" | { key: Column<Table>[]; update: Partial<Records[Table]> },
): Promise<void> {
  let insert = untyped(tx).insertInto<string>(table).values(toRow<object>(record));
  if (onConflict) {
    insert = insert.onConflict((conflict) =>
      onConflict === "keep"
        ? conflict.doNothing()
        : conflict.columns(onConflict.key).doUpdateSet(toRow<object>(onConflict.update)),
    );
  }
  await insert.execute();
}
