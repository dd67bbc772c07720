import { existsSync, realpathSync } from "node:fs";
import { join, relative } from "node:path";

function portablePathOf(root, path) {
  const installed = path.lastIndexOf("node_modules/");
  if (installed >= 0) return path.slice(installed);
  return path.startsWith("/") ? relative(root, path) : path;
}

/** A webpack plugin that adds to `sources` every file that ends up in the bundle. */
const collectInto = (sources) => (compiler) => {
  compiler.hooks.afterCompile.tap("sources", ({ chunks, chunkGraph }) => {
    for (const chunk of chunks) {
      for (const module of chunkGraph.getChunkModulesIterable(chunk)) {
        if (module.resource && existsSync(module.resource)) sources.add(module.resource);
      }
    }
  });
};

/** The workflow code, as Temporal's bundler makes it, without the absolute paths that it writes by default. */
export const workflows = {
  name: "workflows",
  inputs: ["src/workflows", "src/domain"],
  async run(root) {
    const realRoot = realpathSync(root);
    const workflowsPath = join(realRoot, "src/workflows/index.ts");
    const { bundleWorkflowCode, DefaultLogger } = await import("@temporalio/worker");
    const sources = new Set();
    const { code } = await bundleWorkflowCode({
      workflowsPath,
      logger: new DefaultLogger("WARN"),
      webpackConfigHook: (config) => ({
        ...config,
        context: realRoot,
        devtool: "inline-nosources-source-map",
        optimization: { ...config.optimization, moduleIds: "natural" },
        output: {
          ...config.output,
          pathinfo: false,
          devtoolModuleFilenameTemplate: (info) => portablePathOf(realRoot, info.absoluteResourcePath),
        },
        plugins: [...config.plugins, collectInto(sources)],
      }),
    });
    return { files: { "workflow-bundle.js": code }, sources: [...sources] };
  },
};
