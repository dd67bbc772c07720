// The tools with which an agent defines, tests and calls extensions.
import { z } from "zod";
import { jsonObjectSchema } from "../api/common.js";
import { EXTENSION_TOOLS, extensionIdSchema, manifestSchema, revisionSchema } from "../api/extension-manifest.js";
import { errorMessage } from "../domain/errors.js";
import type { JsonObject } from "../domain/json.js";
import { LIMITS } from "../domain/limits.js";
import { firstChars } from "../domain/text.js";
import { collectRevisions, reserveRevision } from "../store/extensions.js";
import { toolError } from "../tools/files/errors.js";
import { defineArguments, neverRepeat, runAgain, type Tool, type ToolScope } from "../tools/tool.js";
import { describeRevision, describeRights } from "./exhibits.js";
import { configArgument, manageTool } from "./manage-tool.js";
import { checkInput, checkPackage, listTestFiles, type Package, RESERVED_NAMES } from "./package.js";
import { type ConfiguredRevision, computeRevision, storeRevision } from "./revisions.js";
import { runExtension } from "./run.js";
import { type ActiveTool, SAFE_MODE_IS_ON, type TurnContext, TurnExtensions } from "./turn-extensions.js";

const MAX_MESSAGE_INPUT_CHARS = 200;

/** Holdfast's four tools for extensions and those of the active ones, for one turn. */
export async function openExtensionTools(scope: ToolScope, services: Omit<TurnContext, keyof ToolScope>) {
  const extensions = await TurnExtensions.open({ ...scope, ...services });
  const own = [defineTool, testTool, manageTool, invokeTool].map((create) => create(extensions));
  return {
    /** Changes with each activation. Each tool is only ever handed the arguments that its own `parse` returned. */
    tools: () => (extensions.safeMode ? [] : ([...own, ...activeTools(extensions)] as Tool<unknown>[] as Tool[])),
    warnings: extensions.safeMode ? [SAFE_MODE_IS_ON] : [],
    close: () =>
      collectRevisions(services.store).catch((error: unknown) =>
        scope.log.warn({ error: errorMessage(error) }, "extensions.not_collected"),
      ),
  };
}

const DEFINE_DESCRIPTION = `Stores a revision of an extension: tools of your own, and panels for the person's session page. Nothing runs yet. Then use test_extension, and manage_extension to activate it. A person reads the source each time, so keep it short and plain.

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

function defineTool(extensions: TurnExtensions): Tool<Package> {
  const { sessionId } = extensions.context;
  return {
    name: EXTENSION_TOOLS.define,
    description: DEFINE_DESCRIPTION,
    inputSchema: definitionArguments.inputSchema,
    serial: true,
    parse(args) {
      const { base, manifest: given, files, remove = [] } = definitionArguments.parse(args);
      const earlier = extensions.reserved.find(({ revision }) => revision === base)?.content;
      if (base && !earlier) throw toolError(`There is no revision ${base}; inspect with manage_extension to find one.`);
      const manifest = given ?? earlier?.manifest;
      if (!manifest) throw toolError("Give a manifest, or a base to take it from.");
      const kept = Object.entries(earlier?.files ?? {}).filter(([path]) => !remove.includes(path));
      const content = { manifest, files: { ...Object.fromEntries(kept), ...files } };
      checkPackage(content);
      extensions.checkRights(manifest);
      return content;
    },
    describe: ({ manifest }) => `Define extension ${manifest.id}`,
    effect: () => ({ kind: "none" }),
    async run({ args: content }) {
      const { reserved } = extensions;
      const revision = computeRevision(content);
      if (reserved.length >= LIMITS.extensions.revisions && !reserved.some((one) => one.revision === revision)) {
        throw toolError(`One task can hold ${LIMITS.extensions.revisions} revisions; use one that you have.`);
      }
      await extensions.change(async (locked, turn) =>
        reserveRevision(turn, await storeRevision(locked, { ownerId: sessionId, sessionId }, content)),
      );
      return { kind: "finished", text: `Stored revision ${revision} of ${content.manifest.id}. Nothing has run yet.` };
    },
    recover: runAgain,
  };
}

const testArguments = defineArguments(
  z.strictObject({ id: extensionIdSchema, revision: revisionSchema, config: configArgument }),
);

function testTool(extensions: TurnExtensions): Tool<ConfiguredRevision> {
  return {
    name: EXTENSION_TOOLS.test,
    description:
      "Runs the *.test.js files of a revision, with the rights that its manifest asks for. A person approves each run.",
    inputSchema: testArguments.inputSchema,
    serial: true,
    parse(args) {
      const { id, revision, config } = testArguments.parse(args);
      const extension = extensions.configure(id, revision, config);
      // Spares a person the reading of a run that cannot pass.
      const paths = listTestFiles(extension.content);
      if (paths.length === 0)
        throw toolError("This revision has no tests; define one with a file such as index.test.js.");
      const empty = paths.find((path) => !/\bexport\b/.test(extension.content.files[path] ?? ""));
      if (empty)
        throw toolError(`${empty} exports nothing; export a function for each test, and do not use node:test.`);
      return extension;
    },
    describe: ({ extensionId, revision }) => `Test extension ${extensionId} at ${revision.slice(0, 12)}`,
    effect: (extension) => extensions.toEffect(extension),
    exhibits: (extension) => describeRevision(extensions, extension),
    run(call, { signal }) {
      const task = { kind: "test" as const, files: listTestFiles(call.args.content) };
      return runExtension(extensions, { call, signal, extension: call.args, task });
    },
    recover: neverRepeat,
  };
}

type ToolCall = ActiveTool & { input: JsonObject };

const invokeArguments = defineArguments(
  z.strictObject({ name: z.string().max(200).describe("The tool's name."), input: jsonObjectSchema.optional() }),
);

function invokeTool(extensions: TurnExtensions): Tool<ToolCall> {
  return {
    name: EXTENSION_TOOLS.invoke,
    description: "Calls a tool of an active extension. Use it when that tool is not yet in your list of tools.",
    inputSchema: invokeArguments.inputSchema,
    serial: true,
    parse(args) {
      const { name, input = {} } = invokeArguments.parse(args);
      const tools = extensions.listActiveTools();
      const tool = tools.find(({ declaration }) => declaration.name === name);
      if (tool) return { ...tool, input };
      const names = tools.map(({ declaration }) => declaration.name).join(", ");
      const advice = names ? `use one of: ${names}` : "activate one first";
      throw toolError(`No active extension has a tool ${JSON.stringify(name)}; ${advice}.`);
    },
    validate: ({ declaration, input }) => checkInput(declaration.input_schema, input),
    describe({ extension, declaration, input }) {
      const text = JSON.stringify(input);
      const head = firstChars(text, MAX_MESSAGE_INPUT_CHARS);
      return `Call extension tool ${extension.extensionId}/${declaration.name}: ${head}${head === text ? "" : "…"}`;
    },
    effect: ({ extension, declaration }) => extensions.toEffect(extension, declaration.name),
    exhibits: ({ extension }) => [describeRights(extensions, extension)],
    run(call, { signal }) {
      const { extension, declaration, input } = call.args;
      return runExtension(extensions, {
        call,
        extension,
        signal,
        task: { kind: "call", tool: declaration.name, input },
      });
    },
    recover: neverRepeat,
  };
}

/** Calling a tool by its own name is the same call as through `invoke_tool`. */
function activeTools(extensions: TurnExtensions): Tool<ToolCall>[] {
  // A stored extension may be older than a built-in tool of the same name. `invoke_tool` still reaches it.
  const offered = extensions.listActiveTools().filter(({ declaration }) => !RESERVED_NAMES.has(declaration.name));
  return offered.map((tool) => ({
    ...invokeTool(extensions),
    name: tool.declaration.name,
    description: tool.declaration.description,
    inputSchema: { type: "object", properties: {}, ...tool.declaration.input_schema },
    parse: (input) => ({ ...tool, input }),
  }));
}
