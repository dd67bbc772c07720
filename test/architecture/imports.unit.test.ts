import { describe, expect, test } from "vitest";
import { graphOf, readSources } from "./import-graph.js";
import { RULES } from "./rules.js";

const sources = readSources();
const graph = graphOf(sources);

describe.each(RULES)("$law", ({ check, breach }) => {
  test("holds in src/", () => expect(check(graph)).toEqual([]));
  test("is seen to be broken where it is", () => expect(check(graphOf(breach))).toHaveLength(1));
});

test("only the composition roots read the process's environment", () => {
  const roots = /^\.\/(cli|server|worker|testing|index\.ts)|\/main\.ts$/;
  const readers = Object.keys(sources).filter((file) => /^(?!\s*(\/\/|\/?\*)).*\bprocess\.env\b/m.test(sources[file]));
  expect(readers).toContain("./cli/commands/operate.ts");
  expect(readers.filter((file) => !roots.test(file))).toEqual([]);
});

test("only the store writes queries", () => {
  const query = /(?<!\\)\.db\b|\b(selectFrom|insertInto|updateTable|deleteFrom)\(/;
  const writers = Object.keys(sources).filter((file) => query.test(sources[file].replace(/"[^"\n]*"|`[^`]*`/g, "")));
  expect(writers).toContain("./store/calls.ts");
  // LangGraph's checkpoint file is not the store, and only its adapter may know its tables.
  expect(writers.filter((file) => !/^\.\/(store|harness\/deep-agent\/checkpoints)\//.test(file))).toEqual([]);
});
