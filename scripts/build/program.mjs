import { bundle } from "./bundle.mjs";

// Packages are loaded from node_modules, where a user's audit sees them and an override replaces them.
const FOR_NODE = { platform: "node", target: "node20.3", packages: "external" };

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
        index: "src/index.ts",
        testing: "src/testing/index.ts",
        client: "src/client/index.ts",
        "contract-worker": "src/testing/contract-kit/worker-main.ts",
      },
      splitting: true,
      // Beside the entries, so that import.meta.url names dist/ in every module.
      chunkNames: "chunk-[hash]",
    }),
};

/** One file that needs nothing else, because it outlives the install that started it. */
export const supervisor = {
  name: "supervisor",
  inputs: ["src"],
  run: (root) => bundle(root, { ...FOR_NODE, entryPoints: { supervisor: "src/shell/supervisor/main.ts" } }),
};

/** One file too, because it is copied to where an extension runs. */
export const extensionHost = {
  name: "extension-host",
  inputs: ["src"],
  run: (root) => bundle(root, { ...FOR_NODE, entryPoints: { "extension-host": "src/extensions/process/main.ts" } }),
};
