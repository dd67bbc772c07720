import { isBuiltin } from "node:module";
import { type ImportGraph, loadedBy } from "./import-graph.js";

/** A folder of src/ imports only from its own row and the rows below. `index.ts` is the library's entry. */
const LAYERS = [
  ["cli", "web", "demo", "drill", "testing", "index.ts"],
  ["local"],
  ["server", "worker", "client"],
  ["workflows", "activities"],
  ["turn", "control", "operations"],
  ["harness"],
  ["tools", "extensions"],
  ["policy", "shell", "workspace", "models", "store", "config"],
  ["domain"],
];

const HEAVY = /^(@temporalio\/|@langchain\/|@cursor\/|@hono\/|(langchain|deepagents|better-sqlite3|kysely|hono)(\/|$))/;

const isSource = (target: string): boolean => target.startsWith("./");
const folderOf = (file: string): string => file.split("/")[1];
const rowOf = (file: string): number => LAYERS.findIndex((row) => row.includes(folderOf(file)));

type Rule = (graph: ImportGraph) => string[];

const noImport =
  (isBanned: (file: string, target: string) => boolean): Rule =>
  (graph) =>
    [...graph].flatMap(([file, imports]) =>
      imports.filter(({ target }) => isBanned(file, target)).map(({ target }) => `${file} → ${target}`),
    );

const noLoad =
  (files: RegExp, isBanned: (target: string) => boolean): Rule =>
  (graph) =>
    [...graph.keys()]
      .filter((file) => files.test(file))
      .flatMap((file) => [...loadedBy(graph, file)].filter(([target]) => isBanned(target)).map(([, chain]) => chain));

const cycles: Rule = (graph) =>
  [...graph].flatMap(([file, imports]) =>
    imports.flatMap(({ target, kind }) => {
      const back = kind === "static" && target > file ? loadedBy(graph, target).get(file) : undefined;
      return back ? [`${file} → ${back}`] : [];
    }),
  );

/** Each rule lists what breaks it, and comes with sources that do. */
export const RULES: { law: string; check: Rule; breach: Record<string, string> }[] = [
  {
    law: "every folder has a place in the order",
    check: (graph) => [...graph.keys()].filter((file) => rowOf(file) < 0),
    breach: { "./utils/a.ts": "" },
  },
  {
    law: "imports point down the order, those of types too",
    check: noImport((file, target) => isSource(target) && rowOf(target) < rowOf(file)),
    breach: { "./store/a.ts": 'import type {\n  B,\n} from "../turn/b.js";', "./turn/b.ts": "" },
  },
  {
    law: "no file loads itself by way of others",
    check: cycles,
    breach: { "./store/a.ts": 'export * from "./b.js";', "./store/b.ts": 'import "./a.js";' },
  },
  {
    law: "a harness imports neither Temporal nor the store",
    check: noImport((file, target) => folderOf(file) === "harness" && /^(@temporalio|\.\/store)\//.test(target)),
    breach: { "./harness/a.ts": 'const { Context } = await import("@temporalio/activity");' },
  },
  {
    law: "workflows load nothing but the domain and Temporal's workflow packages",
    check: noLoad(/^\.\/workflows\//, (it) => !/^(\.\/(workflows|domain)\/|@temporalio\/(workflow|common)$)/.test(it)),
    breach: { "./workflows/a.ts": 'import { b } from "../domain/b.js";', "./domain/b.ts": 'import "node:crypto";' },
  },
  {
    law: "the domain does no input or output",
    check: noImport((file, it) => folderOf(file) === "domain" && /^(node:)?(fs|net|https?|child_process)\b/.test(it)),
    breach: { "./domain/a.ts": 'import { readFile } from "node:fs/promises";' },
  },
  {
    law: "the command's entry loads no package but its argument parser",
    check: noLoad(/^\.\/cli\/main\.ts$/, (it) => !isSource(it) && !isBuiltin(it) && it !== "commander"),
    breach: { "./cli/main.ts": 'import { z } from "zod";' },
  },
  {
    law: "calling the API loads no engine, database, web framework or Temporal",
    check: noLoad(/^\.\/(client\/|local\/index\.ts|cli\/(?!commands\/operate\/))/, (it) => HEAVY.test(it)),
    breach: { "./cli/list.ts": 'import { a } from "../store/a.js";', "./store/a.ts": 'import { sql } from "kysely";' },
  },
];
