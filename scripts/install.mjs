// Runs before anything is installed, so it imports only from Node.
import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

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

/** What npm prints for each cause of failure, and what helps. The first match wins. */
const ADVICE = [
  [/ENOSPC|No space left/, "the disk is full; the dependencies take 750 MB, and npm's cache 200 MB more"],
  [/code (EACCES|EPERM|EROFS)/, "it may not write to the path above; make that yours, and do not use sudo"],
  [/code EUSAGE/, "package-lock.json does not match package.json; restore both with `git checkout`"],
  [/code EINTEGRITY/, "a download was damaged; run `npm cache verify` and try again"],
  [/code E40[13]|code ENEEDAUTH/, "the registry refused you; check `npm config get registry` and your login to it"],
  [/code (E404|ETARGET)/, "the registry lacks a package; check that `npm config get registry` is a full mirror"],
  [/error code \w*(CERT|UNABLE_TO_VERIFY)/, "the registry's certificate is not trusted; set NODE_EXTRA_CA_CERTS"],
  [
    /error code (ENOTFOUND|EAI_AGAIN|ECONN|ETIMEDOUT|E5\d\d)/,
    "the registry did not answer; check the network, HTTPS_PROXY and `npm config get registry`",
  ],
  [/Could not find any Python/, "better-sqlite3 must be compiled here; install python3"],
  [
    /not found: make|(g\+\+|cc): (No such file|not found)|No Xcode or CLT/,
    "better-sqlite3 must be compiled here; install make and a C++ compiler (build-essential, or `xcode-select --install`)",
  ],
  [/Killed signal|virtual memory exhausted/, "the compiler ran out of memory; try again with JOBS=1"],
  [
    /gyp WARN install got an error/,
    `Node's headers could not be downloaded; to use its own, set npm_config_nodedir=${dirname(dirname(process.execPath))}`,
  ],
];

function npm(root, ...args) {
  // To stderr, because stdout belongs to the command that the user asked for. JOBS lets node-gyp use every core.
  const env = { JOBS: "max", ...process.env };
  const options = { cwd: root, env, stdio: ["ignore", 2, "pipe"], encoding: "utf8", maxBuffer: 2 ** 26 };
  const { status, stderr, error } = spawnSync("npm", args, options);
  if (error) throw new Error(`npm did not run (${error.message}).`);
  process.stderr.write(stderr);
  if (status === 0) return;
  const advice = ADVICE.find(([sign]) => sign.test(stderr))?.[1];
  throw new Error(`\`npm ${args[0]}\` failed${advice ? `: ${advice}` : ", as shown above"}.`);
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

/** Installs, and builds what it takes to run the command. */
export function ensureBuilt(root) {
  ensureInstalled(root);
  const { status } = spawnSync(process.execPath, [join(root, "scripts/build.mjs"), "--no-types"], { stdio: [0, 2, 2] });
  if (status !== 0) process.exit(1);
}
