import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { packagePath } from "../../src/config/dist.js";

export interface Import {
  /** A path below src/, such as `./store/open.ts`, or the name of a package or Node module. */
  target: string;
  kind: "static" | "dynamic" | "type";
}

/** What each file imports. Its keys are written like the targets. */
export type ImportGraph = Map<string, Import[]>;

// The formatter keeps every import statement at the start of a line, in double quotes.
const STATEMENT = /^(?:import|export)\s+(type\s+)?(?:[\w\s,*{}$]+?\sfrom\s+)?"([^"]+)"/gm;
const EXPRESSION = /(typeof\s+)?\bimport\(\s*"([^"]+)"/g;

export function graphOf(sources: Record<string, string>): ImportGraph {
  const importsOf = (file: string, text: string): Import[] => {
    const targetOf = (specifier: string): string => {
      if (!specifier.startsWith(".")) return specifier;
      const path = `./${posix.join(posix.dirname(file), specifier)}`;
      return [".ts", ".tsx"].map((ending) => path.replace(/\.js$/, ending)).find((it) => it in sources) ?? path;
    };
    const matches = (pattern: RegExp, kind: Import["kind"]): Import[] =>
      [...text.matchAll(pattern)].map(([, typed, name]) => ({ target: targetOf(name), kind: typed ? "type" : kind }));
    return [...matches(STATEMENT, "static"), ...matches(EXPRESSION, "dynamic")];
  };
  return new Map(Object.entries(sources).map(([file, text]) => [file, importsOf(file, text)]));
}

export function readSources(): Record<string, string> {
  const src = packagePath("src");
  const files = readdirSync(src, { recursive: true, encoding: "utf8" }).filter((file) => /\.tsx?$/.test(file));
  return Object.fromEntries(files.map((file) => [`./${file}`, readFileSync(join(src, file), "utf8")]));
}

/** Everything that loading `file` loads, each with the chain of imports that leads there. */
export function loadedBy(graph: ImportGraph, file: string): Map<string, string> {
  const chains = new Map([[file, file]]);
  for (const [importer, chain] of chains) {
    for (const { target, kind } of graph.get(importer) ?? []) {
      if (kind === "static" && !chains.has(target)) chains.set(target, `${chain} → ${target}`);
    }
  }
  return chains;
}

/** One path for each edge that closes a cycle. */
export function findCycles(edges: [string, string][]): string[] {
  const targets = new Map<string, Set<string>>();
  for (const [from, to] of edges) targets.set(from, (targets.get(from) ?? new Set()).add(to));
  const done = new Set<string>();
  const visit = (node: string, path: string[]): string[] => {
    if (path.includes(node)) return [[...path.slice(path.indexOf(node)), node].join(" → ")];
    if (done.has(node)) return [];
    done.add(node);
    return [...(targets.get(node) ?? [])].flatMap((next) => visit(next, [...path, node]));
  };
  return [...targets.keys()].flatMap((node) => visit(node, []));
}
