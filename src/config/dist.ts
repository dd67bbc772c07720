import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

// This module runs from a chunk directly in dist/, or, under test, from src/config/.
const here = dirname(fileURLToPath(import.meta.url));
const distDir = basename(here) === "config" ? join(here, "../../dist") : here;

/** The path of something that the build made, such as `supervisor.js`, `workflow-bundle.js` or `web`. */
export const distPath = (name: string): string => join(distDir, name);

/** The path of a file that ships beside dist/, such as `package.json` or `examples/demo`. */
export const packagePath = (name: string): string => join(distDir, "..", name);

/** Where Node would look for a package, nearest first. By path, because its `exports` may hide its package.json. */
export const listPackageDirectories = (name: string, importer = distPath("cli.js")): string[] =>
  (createRequire(importer).resolve.paths(`${name}/package.json`) ?? []).map((folder) => join(folder, name));
