import { expect, test } from "vitest";
import type { ExecutionFilter } from "../src/api/filters.js";
import { listExecutions } from "../src/control/executions.js";
import { submit } from "../src/control/submit.js";
import { foldText } from "../src/domain/search.js";
import { addMs } from "../src/domain/time.js";
import { toRow } from "../src/store/database/columns.js";
import { loadExecution } from "../src/store/executions.js";
import { query, startPostgres } from "../test/fleet/postgres.js";
import { OWNER, openControl } from "../test/store/open.js";
import { interleave, median, printSamples, printTarget, roundsOr, timed } from "./support/figures.js";

const RUNS = 20_000;
const COMMANDS_PER_RUN = 10;
const RUNS_PER_INSERT = 200;
const DETAILS = "Read the failing test first, keep the public names as they are, and say what you changed. ".repeat(5);

const SEARCHES: Record<string, [ExecutionFilter, found: number]> = {
  "no filter": [{}, 50],
  "a word of every task": [{ q: "ändern" }, 50],
  "the oldest task": [{ q: "TICKET 0:" }, 1],
  "a command of one run": [{ q: "part-77-3.test" }, 1],
  "a word of none": [{ q: "no such words" }, 0],
  "two words of all, and one of none": [{ q: "failing reporter zzz" }, 0],
  "seven words of all, and one of none": [{ q: "failing reporter public changed names first keep zzz" }, 0],
  "repository, branch and person": [{ repository: "service-7/", branch: "fix-7", person: "user-7" }, 20],
};

/** Copies one real execution, each copy with texts of its own. */
async function fill(control: Awaited<ReturnType<typeof openControl>>): Promise<void> {
  const model = await loadExecution(control.store, (await submit(control, OWNER, { message: "First" })).id);
  for (let start = 0; start < RUNS; start += RUNS_PER_INSERT) {
    const numbers = Array.from({ length: RUNS_PER_INSERT }, (_, index) => start + index);
    const runs = numbers.map((n) => ({
      ...model,
      id: `aex_${n}`,
      position: n + 2,
      createdAt: addMs(model.createdAt, n),
    }));
    const texts = numbers.flatMap((n) => {
      const commands = Array.from({ length: COMMANDS_PER_RUN }, (_, call) => [
        `call_${call}`,
        `npm test -- --reporter=dot test/part-${n}-${call}.test.ts 2>&1 | tail -n 40`,
      ]);
      const task = `Ticket ${n}: Größe ändern. ${DETAILS}`;
      const own = { task, place: `/srv/service-${n % 50}/app`, branch: `fix-${n % 1000}`, person: `user-${n % 20}` };
      return [...Object.entries(own), ...commands].map(([field, text]) => ({
        executionId: `aex_${n}`,
        field,
        folded: foldText(text),
      }));
    });
    await control.store.write(async ({ db }) => {
      const ended = runs.map((run) => toRow({ ...run, phase: "COMPLETED", endedAt: run.createdAt }));
      await db.insertInto("executions").values(ended).execute();
      await db.insertInto("searchTexts").values(texts).execute();
    });
  }
}

test.each(["SQLite", "Postgres"])("searching many runs on %s", async (database) => {
  const url = database === "Postgres" ? await (await startPostgres()).createDatabase() : undefined;
  const control = await openControl(url);
  await fill(control);
  // Postgres does this by itself, within a minute.
  if (url) await query(url, "analyze");

  const samples = await interleave(roundsOr(9), SEARCHES, ([filter, found]) =>
    timed(async () => expect((await listExecutions(control, OWNER, filter)).items).toHaveLength(found)),
  );
  printSamples(`The first page of a search among ${RUNS} runs on ${database}`, "ms", samples);
  printTarget("the slowest, in ms", Math.max(...Object.values(samples).map(median)), { atMost: 300 });
});
