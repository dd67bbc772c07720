import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../src/config/dist.js";
import { configFromEnvironment, resolveConfig } from "../../src/config/runner-config.js";
import { readSources } from "../architecture/import-graph.js";
import { startProcess } from "../support/process.js";
import { REFERENCE_PAGES } from "./generate.js";
import { codeSpansIn, rowsOf } from "./pages.js";

test.each(Object.keys(REFERENCE_PAGES))("docs/reference/%s is current (`-u` writes it anew)", async (file) => {
  await expect(REFERENCE_PAGES[file]()).toMatchFileSnapshot(`../../docs/reference/${file}`);
});

const read = (path: string): string => readFileSync(packagePath(path), "utf8");
const { name, exports } = JSON.parse(read("package.json"));
const ENTRIES = Object.keys(exports).filter((path) => exports[path].types);

function listedExports(entry: string): { values: string[]; types: string[] } {
  const listed = { values: [], types: [] };
  let current: string;
  for (const [specifier, values, types] of rowsOf("docs/library.md", "import")) {
    current = codeSpansIn(specifier)[0] ?? current;
    if (current !== name + entry.slice(1)) continue;
    listed.values.push(...codeSpansIn(values));
    listed.types.push(...codeSpansIn(types));
  }
  return listed;
}

test.each(ENTRIES)("the entry %s exports what the manual lists, and nothing else", async (entry) => {
  const { values, types } = listedExports(entry);
  const script = `console.log(JSON.stringify(Object.keys(await import("${name + entry.slice(1)}"))))`;
  const built = startProcess(process.execPath, ["--input-type=module", "-e", script], { cwd: packagePath("") });
  expect(JSON.parse((await built.finished).stdout).sort()).toEqual(values.toSorted());

  const source = read(exports[entry].types.replace("./dist/types", "src").replace(".d.ts", ".ts"));
  // Any other form of export, such as a wildcard, comes out as a name that is not listed.
  const names = [...source.matchAll(/^export (?:(?:type )?\{([^}]*)\}|(?:async )?\S+ (\w+|\S+))/gm)].flatMap(
    ([, list, single]) => single ?? list.match(/\w+(?=\s*(?:,|$))/g),
  );
  expect(names.sort()).toEqual([...values, ...types].sort());
});

const SETTINGS = rowsOf("docs/reference/configuration.md", "variable").map(([variables, key, fallback]) => ({
  variables: codeSpansIn(variables),
  key: codeSpansIn(key)[0],
  fallback: fallback.replaceAll("`", ""),
}));

test("the manual lists the variables that Holdfast reads", () => {
  const setByHoldfast = /^HOLDFAST_(COMMAND|GATE|KEPT|PROXY_PORT|STATE_DIR)$/;
  const isOurs = (variable: string) => variable.startsWith("HOLDFAST_") && !setByHoldfast.test(variable);
  const inCode = Object.values(readSources()).flatMap((text) => text.match(/\bHOLDFAST_[A-Z_]+\b/g) ?? []);
  expect(new Set(SETTINGS.flatMap(({ variables }) => variables).filter(isOurs))).toEqual(
    new Set(inCode.filter(isOurs)),
  );
});

test("the manual has the configuration's keys, their defaults, and the variables that set its numbers", () => {
  const defaults = resolveConfig({});
  const documented = new Map(SETTINGS.map((setting) => [setting.key, setting]));
  expect(Object.keys(defaults).filter((key) => !documented.has(key))).toEqual([]);
  for (const [key, value] of Object.entries(defaults)) {
    const { variables, fallback } = documented.get(key);
    if (!String(value).includes(defaults.home)) expect(fallback.split(";")[0], key).toBe(String(value));
    if (typeof value === "number") expect(configFromEnvironment({ [variables[0]]: "77" })[key], key).toBe(77);
  }
});
