import { existsSync, readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { packageNameOf } from "./packages.mjs";

/** Bundled for a quick start, and installed as well because the published declarations name their types. */
const BUNDLED_TOO = ["zod", "kysely"];

function copySeenBy(file, name) {
  const folders = createRequire(file).resolve.paths(`${name}/package.json`) ?? [];
  const path = folders.map((folder) => join(folder, name)).find((it) => existsSync(it));
  return path && realpathSync(path);
}

/** An esbuild plugin: what users install (`dependencies`) is loaded at run time, and all else is bundled. */
export function leaveDependenciesOut(root) {
  const declaration = join(root, "package.json");
  const { dependencies, optionalDependencies, peerDependencies } = JSON.parse(readFileSync(declaration, "utf8"));
  const declared = Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies });
  const names = declared.filter((name) => !BUNDLED_TOO.includes(name));
  const filter = new RegExp(`^(${names.join("|").replaceAll(".", "\\.")})(/|$)`);
  return {
    name: "leave-dependencies-out",
    setup(build) {
      build.onResolve({ filter }, ({ path, importer }) => {
        if (!importer) return undefined;
        // A bundled package may need another version than ours, and then must take its own along.
        const name = packageNameOf(path);
        return copySeenBy(importer, name) === copySeenBy(declaration, name) ? { path, external: true } : undefined;
      });
    },
  };
}
