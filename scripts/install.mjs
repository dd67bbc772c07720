// Runs before anything is installed, so it imports only from Node.
import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, readFileSync } from "node:fs";
import { join } from "node:path";

const OLDEST_NODE = "20.3.0";

const packagesIn = (lockFile) => JSON.parse(readFileSync(lockFile, "utf8")).packages;

function matchesLock(root) {
  const modules = join(root, "node_modules");
  if (!existsSync(modules)) return false;
  // A linked or pnpm-made node_modules is not ours to replace.
  if (lstatSync(modules).isSymbolicLink() || existsSync(join(modules, ".pnpm"))) return true;
  // npm writes this last, so an install that was cut short has none.
  const receipt = join(modules, ".package-lock.json");
  if (!existsSync(receipt)) return false;
  const installed = packagesIn(receipt);
  return Object.entries(packagesIn(join(root, "package-lock.json"))).every(
    ([path, { version, optional, devOptional }]) =>
      path === "" || optional || devOptional || installed[path]?.version === version,
  );
}

function sqliteLoads(root) {
  const probe = 'new (require("better-sqlite3"))(":memory:").close()';
  return spawnSync(process.execPath, ["-e", probe], { cwd: root, stdio: "ignore" }).status === 0;
}

function npm(root, ...args) {
  // To stderr, because stdout belongs to the command that the user asked for. JOBS lets node-gyp use every core.
  const options = { cwd: root, stdio: ["ignore", 2, 2], env: { JOBS: "max", ...process.env } };
  if (spawnSync("npm", args, options).status === 0) return;
  throw new Error(
    `\`npm ${args.join(" ")}\` failed, as shown above; where better-sqlite3 must be compiled, it needs python3, make and a C++ compiler.`,
  );
}

function install(root) {
  if (process.versions.node.localeCompare(OLDEST_NODE, "en", { numeric: true }) < 0) {
    throw new Error(`Node ${process.versions.node} is too old; install Node ${OLDEST_NODE} or later.`);
  }
  if (!matchesLock(root)) {
    console.error("Installing the dependencies. This can take a few minutes, once.");
    npm(root, "ci", "--include=dev", "--no-audit", "--no-fund");
  }
  if (sqliteLoads(root)) return;
  console.error(`Building better-sqlite3 for Node ${process.versions.node}. This can take a few minutes, once.`);
  npm(root, "rebuild", "better-sqlite3");
  if (sqliteLoads(root)) return;
  throw new Error("better-sqlite3 does not load; run `npm rebuild better-sqlite3 --ignore-scripts=false`.");
}

/** Makes node_modules match the lock file and this Node, or exits with the reason. */
export function ensureInstalled(root) {
  try {
    install(root);
  } catch (error) {
    console.error(`holdfast: ${error.message}`);
    process.exit(1);
  }
}
