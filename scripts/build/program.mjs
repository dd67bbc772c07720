import { bundle } from "./bundle.mjs";

// Packages are loaded from node_modules, where a user's audit sees them and an override replaces them.
const FOR_NODE = { platform: "node", target: "node20.3", packages: "external" };

/** Packages of hundreds of files, and those that must share one copy of zod or LangChain with them. */
const LARGE = /^(@temporalio|@langchain|@ai-sdk|@hono\/zod-openapi|langchain|deepagents|kysely|zod)(\/|$)/;

/** Node 20 loads their CommonJS builds a third faster than their ES modules, which a worker's start shows. */
const requireLargePackages = {
  name: "require-large-packages",
  setup(build) {
    build.onResolve({ filter: LARGE }, ({ path, namespace }) =>
      namespace === "package" ? { path, external: true } : { path, namespace: "package" },
    );
    build.onLoad({ filter: LARGE, namespace: "package" }, ({ path }) => ({
      contents: `module.exports = require("${path}");`,
    }));
  },
};

/** The command and the library. They share chunks, so each class exists once whichever entry loaded it. */
export const program = {
  name: "program",
  inputs: ["src"],
  run: (root) =>
    bundle(root, {
      ...FOR_NODE,
      entryPoints: {
        cli: "src/cli/main.ts",
        keeper: "src/local/keeper/main.ts",
        job: "src/tools/jobs/main.ts",
        index: "src/index.ts",
        testing: "src/testing/index.ts",
        client: "src/client/index.ts",
        "contract-worker": "src/testing/contract-kit/worker-main.ts",
      },
      splitting: true,
      // Beside the entries, so that import.meta.url names dist/ in every module.
      chunkNames: "chunk-[hash]",
      plugins: [requireLargePackages],
      banner: {
        js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
      },
    }),
};

/** One file that needs nothing else, because it outlives the install that started it. */
export const supervisor = {
  name: "supervisor",
  inputs: ["src"],
  run: (root) => bundle(root, { ...FOR_NODE, entryPoints: { supervisor: "src/shell/supervisor/main.ts" } }),
};

/** Apart from the program, so that it loads little: every sandboxed execution waits for it. */
export const network = {
  name: "network",
  inputs: ["src"],
  run: (root) => bundle(root, { ...FOR_NODE, entryPoints: { network: "src/shell/network/main.ts" } }),
};

/** One file too, because it is copied to where an extension runs. */
export const extensionHost = {
  name: "extension-host",
  inputs: ["src"],
  run: (root) => bundle(root, { ...FOR_NODE, entryPoints: { "extension-host": "src/extensions/process/main.ts" } }),
};
