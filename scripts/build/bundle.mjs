import { realpathSync } from "node:fs";
import { join, relative, resolve } from "node:path";

/** Runs esbuild with `options` and returns the product of a build step. */
export async function bundle(root, options) {
  const { build } = await import("esbuild");
  const realRoot = realpathSync(root);
  const dist = join(realRoot, "dist");
  const { outputFiles, metafile } = await build({
    absWorkingDir: realRoot,
    outdir: dist,
    bundle: true,
    format: "esm",
    write: false,
    metafile: true,
    logLevel: "silent",
    ...options,
  });
  // esbuild labels each module with its path, which leads out of the checkout when node_modules is a link.
  const installed = relative(realRoot, realpathSync(join(root, "node_modules")));
  const contentOf = (file) =>
    /\.(js|css)$/.test(file.path) ? file.text.replaceAll(`${installed}/`, "node_modules/") : file.contents;
  const outputs = Object.values(metafile.outputs);
  const sources = outputs
    .flatMap((output) => Object.entries(output.inputs))
    .filter(([path, { bytesInOutput }]) => bytesInOutput > 0 && !/^(\(disabled\)|package):/.test(path))
    .map(([path]) => resolve(realRoot, path));
  const imports = outputs.flatMap((output) => output.imports.filter((it) => it.external).map((it) => it.path));
  return {
    files: Object.fromEntries(outputFiles.map((file) => [relative(dist, file.path), contentOf(file)])),
    sources: [...new Set(sources)],
    imports: [...new Set(imports)],
  };
}
