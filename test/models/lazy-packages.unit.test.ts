import { expect, test } from "vitest";
import { graphOf, loadedBy, readSources } from "../architecture/import-graph.js";

const graph = graphOf(readSources());
const listLoaded = (file) => [...loadedBy(graph, file).keys()];

const ON_USE = /^(@ai-sdk\/(?!provider$)|(undici|google-auth-library|@pydantic\/genai-prices|yaml|jsonc-parser)$)/;

test.each(["./models/model.ts", "./config/operator-file.ts"])("%s loads its heavy packages only on use", (file) => {
  expect(listLoaded(file)).toContain("zod");
  expect(listLoaded(file).filter((name) => ON_USE.test(name))).toEqual([]);
});

test.each(["./models/spec.ts", "./config/home.ts"])("%s, which every run needs, loads no package", (file) => {
  expect(listLoaded(file)).toContain("./domain/errors.ts");
  expect(listLoaded(file).filter((name) => !/^(\.\/|node:)/.test(name))).toEqual([]);
});
