import { isBuiltin } from "node:module";
import { findCycles, type ImportGraph, loadedBy } from "./import-graph.js";

/** A folder of src/ imports only from those after it. `index.ts` is the library's entry. */
const ORDER = [
  ...["cli", "web", "testing", "index.ts", "local", "server", "worker", "client", "workflows", "activities"],
  ...["control", "turn", "harness", "extensions", "tools", "policy", "shell", "workspace", "models", "telemetry"],
  ...["store", "config", "api", "os", "domain"],
];

const HEAVY = /^(@temporalio\/|@langchain\/|@cursor\/|@hono\/|(langchain|deepagents|better-sqlite3|kysely|hono)(\/|$))/;

/** Who else may start a process, and what ends that process instead of `runProgram`'s deadline. */
const PROCESS_OWNERS: Record<string, string> = {
  "./os/run-program.ts": "its deadline, its bound on output, or a cancel",
  "./os/service.ts": "the keeper or the drill, which runs it as a service",
  "./shell/supervisor/command.ts": "the supervisor, at the command's deadline or a cancel",
  "./shell/supervisor-connection.ts": "itself, once its worker and its commands are gone",
  "./shell/network/namespaces.ts": "the end of its execution, like a command",
  "./shell/tied-process.ts": "the end of its turn or execution, or its worker's death",
  "./extensions/process/child.ts": "its manifest's limits, a cancel, or its worker's death",
  "./local/stack.ts": "`holdfast down`",
  "./testing/contract-kit/worker-process.ts": "the check that started it",
  "./cli/terminal/print.ts": "the person who reads in the pager",
  "./cli/terminal/prompts.ts": "the person who writes in the editor",
  "./cli/commands/operate.ts": "the person whose browser it is",
};

const isSource = (target: string): boolean => target.startsWith("./");
const topFolder = (file: string): string => file.split("/")[1];
const rank = (file: string): number => ORDER.indexOf(topFolder(file));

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

const fileEdges = (graph: ImportGraph): [string, string][] =>
  [...graph].flatMap(([file, imports]) => imports.map(({ target }): [string, string] => [file, target]));

/** Each import between two folders, as one between the sibling folders where their paths part. */
const folderEdges = (graph: ImportGraph): [string, string][] =>
  fileEdges(graph).flatMap((edge) => {
    const [from, to] = edge.map((path) => path.split("/").slice(0, -1));
    const depth = from.findIndex((name, index) => name !== to[index]);
    return depth > 0 && to[depth] ? [[from, to].map((it) => it.slice(0, depth + 1).join("/")) as [string, string]] : [];
  });

/** Each rule lists what breaks it, and comes with sources that do. */
export const RULES: { law: string; check: Rule; breach: Record<string, string> }[] = [
  {
    law: "every folder has a place in the order",
    check: (graph) => [...graph.keys()].filter((file) => rank(file) < 0),
    breach: { "./utils/a.ts": "" },
  },
  {
    law: "imports point down the order, those of types too",
    check: noImport((file, target) => isSource(target) && rank(target) < rank(file)),
    breach: { "./store/a.ts": 'import type {\n  B,\n} from "../workspace/b.js";', "./workspace/b.ts": "" },
  },
  {
    law: "no file imports itself by way of others, not even for a type or on demand",
    check: (graph) => findCycles(fileEdges(graph)),
    breach: { "./store/a.ts": 'export type * from "./b.js";', "./store/b.ts": 'await import("./a.js");' },
  },
  {
    law: "no two folders beside each other import each other, at any depth",
    check: (graph) => findCycles(folderEdges(graph)),
    breach: { "./tools/a/one.ts": 'import "../b/two.js";', "./tools/b/three.ts": 'import "../a/four.js";' },
  },
  {
    law: "only the store knows its database",
    check: noImport((file, it) => topFolder(file) !== "store" && /^(kysely$|pg$|\.\/store\/database\/)/.test(it)),
    breach: { "./control/a.ts": 'import type { Kysely } from "kysely";' },
  },
  {
    law: "only its adapter knows deepagents and LangGraph",
    check: noImport(
      (file, target) =>
        !file.startsWith("./harness/deep-agent/") &&
        /^(deepagents$|langchain$|@langchain\/langgraph|\.\/harness\/deep-agent\/(?!index\.ts))/.test(target),
    ),
    breach: { "./control/a.ts": 'import "../harness/deep-agent/b.js";', "./harness/deep-agent/b.ts": "" },
  },
  {
    law: "a harness imports neither Temporal nor the store",
    check: noImport((file, target) => topFolder(file) === "harness" && /^(@temporalio|\.\/store)\//.test(target)),
    breach: { "./harness/a.ts": 'const { Context } = await import("@temporalio/activity");' },
  },
  {
    law: "workflows load nothing but the domain and Temporal's workflow packages",
    check: noLoad(/^\.\/workflows\//, (it) => !/^(\.\/(workflows|domain)\/|@temporalio\/(workflow|common)$)/.test(it)),
    breach: { "./workflows/a.ts": 'import { b } from "../domain/b.js";', "./domain/b.ts": 'import "node:crypto";' },
  },
  {
    law: "the domain does no input or output",
    check: noImport((file, it) => topFolder(file) === "domain" && /^(node:)?(fs|net|https?|child_process)\b/.test(it)),
    breach: { "./domain/a.ts": 'import { readFile } from "node:fs/promises";' },
  },
  {
    law: "a program runs through runProgram, unless it has an owner that ends it",
    check: noImport((file, it) => /^((node:)?child_process|execa|cross-spawn)$/.test(it) && !PROCESS_OWNERS[file]),
    breach: { "./tools/a.ts": 'import { execFile } from "node:child_process";' },
  },
  {
    law: "the command's entry loads no package but its argument parser",
    check: noLoad(/^\.\/cli\/main\.ts$/, (it) => !isSource(it) && !isBuiltin(it) && it !== "commander"),
    breach: { "./cli/main.ts": 'import { z } from "zod";' },
  },
  {
    law: "calling the API loads no engine, database, web framework or Temporal",
    check: noLoad(/^\.\/(client\/|local\/connect\.ts|cli\/(?!backup\.ts|diagnostics\/|demo\/|drill\/))/, (it) =>
      HEAVY.test(it),
    ),
    breach: { "./cli/list.ts": 'import { a } from "../store/a.js";', "./store/a.ts": 'import { sql } from "kysely";' },
  },
];
