import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { type Command, CommanderError } from "commander";
import { parse as parseBash } from "unbash";
import { expect, test } from "vitest";
import { parse as parseYaml } from "yaml";
import { auditEntrySchema } from "../../src/api/access.js";
import { manifestSchema } from "../../src/api/extension-manifest.js";
import { createProgram, withDefaultCommand } from "../../src/cli/program.js";
import { packagePath } from "../../src/config/dist.js";
import { loadOperatorFile } from "../../src/config/operator-file.js";
import { loadAgentFile } from "../../src/control/agent-file.js";
import { checkPackage } from "../../src/extensions/package.js";
import { readPlugin } from "../../src/harness/plugin-package.js";
import { loadPrices } from "../../src/models/prices.js";
import { loadOperatorPolicy } from "../../src/policy/operator-policy.js";
import { tempDir } from "../support/temp-dir.js";
import { BLOCKS, blocksWith, PAGES, type Page, pageAt, scriptOf } from "./pages.js";

const homeWith = (name: string, text: string) =>
  tempDir({ [name]: text, ".mcp.json": '{ "mcpServers": {} }', "adapter.js": "" });

/** Each loads a block as the product loads that kind of file, and throws if it is not valid. */
const LOADERS: Record<string, (text: string) => unknown> = {
  "yaml agent": (text) => loadAgentFile(join(homeWith("agent.yaml", text), "agent.yaml")),
  "yaml policy": (text) => loadOperatorPolicy(join(homeWith("policy.yaml", text), "policy.yaml")),
  "yaml config": (text) => loadOperatorFile(homeWith("config.yaml", text)),
  "yaml prices": (text) => loadPrices(homeWith("prices.yaml", text)),
  "yaml extension": (text) => {
    const { manifest, files } = parseYaml(text);
    checkPackage({ manifest: manifestSchema.parse(manifest), files });
    return manifest;
  },
  "yaml prometheus": (text) => parseYaml(text),
  "json plugin": (text) => readPlugin(".", homeWith("package.json", text)),
  "json audit": (text) => auditEntrySchema.strict().parse(JSON.parse(text)),
};

const CODE =
  /^((sh|console|ts) run|sh tutorial|(sh|ts) needs=(docker|install|servers|account|minutes)|ts file=[\w-]+\.ts)$/;

test("every fence says how its block is checked, as CONTRIBUTING.md describes", () => {
  const unmarked = BLOCKS.filter(({ fence }) => !(fence === "text" || fence in LOADERS || CODE.test(fence)));
  expect(unmarked.map(({ place, fence }) => `${place} ${fence}`)).toEqual([]);
});

test.each(BLOCKS.filter(({ fence }) => fence in LOADERS))("$place loads as $fence", async ({ fence, text }) => {
  const loaded = await LOADERS[fence](text);
  expect(loaded instanceof Map ? [...loaded] : Object.keys(loaded)).not.toEqual([]);
});

/** Commander's complaint about these arguments, if it has one. No command is carried out. */
async function complaintAbout(args: string[]): Promise<{ code: string; message: string } | undefined> {
  const program = createProgram("0").hook("preAction", () => Promise.reject(new CommanderError(0, "parsed", "")));
  const silence = (command: Command): void => {
    command.configureOutput({ writeOut() {}, writeErr() {} }).commands.forEach(silence);
  };
  silence(program);
  const error = await program.parseAsync(withDefaultCommand(args, true), { from: "user" }).catch((thrown) => thrown);
  return error.exitCode === 0 ? undefined : { code: error.code, message: `${args.join(" ")}: ${error.message}` };
}

/** The arguments of each `holdfast` in a script, in substitutions and containers too. */
function holdfastCommandsIn(script: string): string[][] {
  const found: string[][] = [];
  const tree = parseBash(script);
  expect(tree.errors ?? [], script).toEqual([]);
  JSON.stringify(tree, (_, node) => {
    if (node?.type !== "Command" || !node.name) return node;
    const words = [node.name, ...node.suffix].filter(({ type }) => type === "Word").map(({ value }) => value);
    const at = words.findIndex(
      (word, i) => word === "holdfast" && /^(|control-plane|worker)$/.test(words[i - 1] ?? ""),
    );
    if (at >= 0) found.push(words.slice(at + 1));
    return node;
  });
  return found;
}

test("a wrong command is found, wherever it stands in a script", async () => {
  const commands = holdfastCommandsIn('a=$(holdfast run "x y" --fast) && docker compose exec worker holdfast doktor');
  expect(await Promise.all(commands.map(complaintAbout))).toMatchObject([
    { code: "commander.unknownOption" },
    { code: "commander.unknownCommand" },
  ]);
});

test.each(blocksWith(/^(sh|console) /))("$place is bash, and its holdfast commands parse", async (block) => {
  const complaints = await Promise.all(holdfastCommandsIn(scriptOf(block).script).map(complaintAbout));
  expect(complaints.filter(Boolean)).toEqual([]);
});

test.each(PAGES)("the commands and options that the prose of $path names exist", async ({ tokens }) => {
  const spans = tokens.filter(({ type, text }) => type === "codespan" && /^holdfast [a-z-]/.test(text));
  const complaints = await Promise.all(spans.map(({ text }) => complaintAbout(text.match(/"[^"]*"|\S+/g).slice(1))));
  // Prose may leave the arguments out.
  expect(complaints.filter((it) => /^commander\.unknown/.test(it?.code))).toEqual([]);
});

/** As GitHub makes them from headings. */
const anchorsOf = ({ tokens }: Page): string[] =>
  tokens
    .filter(({ type }) => type === "heading")
    .map(({ text }) =>
      text
        .toLowerCase()
        .replace(/[^\w\- ]/g, "")
        .replaceAll(" ", "-"),
    );

const linksOf = ({ path, tokens }: Page) =>
  tokens
    .flatMap((token) =>
      token.type === "html" ? (token.raw.match(/(?<=(?:src|href)=")[^"]+/g) ?? []) : (token.href ?? []),
    )
    .filter((href) => !/^https?:/.test(href))
    .map((href) => {
      const [file, anchor] = href.split("#");
      return { href, anchor, target: file ? posix.join(posix.dirname(path), file) : path };
    });

test.each(PAGES)("the links of $path lead somewhere", (page) => {
  const broken = linksOf(page).filter(
    ({ target, anchor }) => !existsSync(packagePath(target)) || (anchor && !anchorsOf(pageAt(target)).includes(anchor)),
  );
  expect(broken.map(({ href }) => href)).toEqual([]);
});

test("the README links to every page of the manual", () => {
  const linked = linksOf(pageAt("README.md")).map(({ target }) => target);
  expect(PAGES.map(({ path }) => path).filter((path) => path.startsWith("docs/") && !linked.includes(path))).toEqual(
    [],
  );
});
