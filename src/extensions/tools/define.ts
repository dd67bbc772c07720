import { z } from "zod";
import { manifestSchema, revisionSchema } from "../../api/extension-manifest.js";
import { LIMITS } from "../../domain/limits.js";
import { reserveRevision } from "../../store/extension-use.js";
import { defineArguments, runAgain, type Tool } from "../../tools/tool.js";
import { fault } from "../fault.js";
import { checkPackage, type Package, revisionOf } from "../package.js";
import { storeRevision } from "../records/bindings.js";
import { checkRights, type Workshop } from "../workshop.js";

const DESCRIPTION = `Stores a revision of an extension: tools of your own, and panels for the person's session page. Nothing runs yet. Then use test_extension, and manage_extension to activate it. A person reads the source each time, so keep it short and plain.

Tools: index.js is an ES module for Node, with one export for each tool of the manifest.
  export async function count_words({ path }, { workspace, config }) { return (await workspace.read(path)).trim().split(/\\s+/).length; }
Return a string or JSON, or throw. Each call is a new process in an empty scratch directory, with no npm packages, subprocesses or secrets. The workspace is reached only by await workspace.read(path), .list(dir) (names; a directory's ends in /) and .write(path, text), which need rights.workspace in the manifest. An optional export healthCheck({ config }) runs at activation, with no rights.

Tests: each function that a file named *.test.js exports is a test, which fails by throwing. Do not use node:test. Tests work on the real workspace, so name files that exist, or import from "./index.js" and pass a stand-in.
  import assert from "node:assert/strict";
  export async function counts({ call }) { assert.equal(await call("count_words", { path: "a.txt" }), 2); }

Panels: a plain script with no imports, DOM or network. It is given the session's latest calls to this extension's tools (output is text, once the call has ended), and returns what to show.
  holdfast.render(({ phase, config, calls }) => ["ul", ...calls.map(({ tool, input, status, output }) => ["li", output])]);
A node is text, or [tag, ...nodes] with the tags div p h ul ol li table tr th td strong em code pre details summary good warn bad, or ["progress", 0.5].`;

const definitionArguments = defineArguments(
  z.strictObject({
    base: revisionSchema.optional().describe("A revision to start from. Then give only what changes."),
    manifest: manifestSchema.optional().describe("Required without a base. It replaces the base's as a whole."),
    files: z.record(z.string(), z.string()).optional().describe("The text of each file, by its path in the package."),
    remove: z
      .array(z.string())
      .max(LIMITS.extensions.packageFiles)
      .optional()
      .describe("Files of the base to leave out."),
  }),
);

export function defineTool(workshop: Workshop): Tool<Package> {
  const { sessionId } = workshop.scope;
  return {
    name: "define_extension",
    description: DESCRIPTION,
    inputSchema: definitionArguments.inputSchema,
    serial: true,
    parse(args) {
      const { base, manifest: given, files, remove = [] } = definitionArguments.parse(args);
      const earlier = workshop.holdings.leased.find(({ revision }) => revision === base)?.content;
      if (base && !earlier) throw fault(`There is no revision ${base}; inspect with manage_extension to find one.`);
      const manifest = given ?? earlier?.manifest;
      if (!manifest) throw fault("Give a manifest, or a base to take it from.");
      const kept = Object.entries(earlier?.files ?? {}).filter(([path]) => !remove.includes(path));
      const content = { manifest, files: { ...Object.fromEntries(kept), ...files } };
      checkPackage(content);
      checkRights(workshop, manifest);
      return content;
    },
    describe: ({ manifest }) => `Define extension ${manifest.id}`,
    effect: () => ({ kind: "none" }),
    async run({ args: content }) {
      const { leased } = workshop.holdings;
      const revision = revisionOf(content);
      if (leased.length >= LIMITS.extensions.revisions && !leased.some((one) => one.revision === revision)) {
        throw fault(`One task can hold ${LIMITS.extensions.revisions} revisions; use one that you have.`);
      }
      await workshop.change(async (locked, turn) =>
        reserveRevision(turn, await storeRevision(locked, { ownerId: sessionId, sessionId }, content)),
      );
      return { kind: "finished", text: `Stored revision ${revision} of ${content.manifest.id}. Nothing has run yet.` };
    },
    recover: runAgain,
  };
}
