// `npm start`: installs, builds, and runs the command as if it were on the PATH. With no arguments, the demo.
import { delimiter, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { ensureBuilt } from "./install.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));

ensureBuilt(root);

// npm moved here and put this package's tools first on the PATH, ending with its own node-gyp. A run wants neither.
const path = (process.env.PATH ?? "").split(delimiter);
process.env.PATH = path.slice(path.findIndex((entry) => entry.endsWith("node-gyp-bin")) + 1).join(delimiter);
process.env.PWD = process.env.INIT_CWD ?? process.cwd();
process.chdir(process.env.PWD);

process.argv[1] = join(root, "dist/cli.js");
if (process.argv.length === 2) process.argv.push("demo");
await import(pathToFileURL(process.argv[1]).href);
