import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";

/**
 * @typedef {object} Step
 * @property {string} name
 * @property {string[]} inputs Files and folders, relative to the root, whose content decides the output.
 * @property {(root: string) => Promise<Product>} run
 *
 * @typedef {object} Product
 * @property {Record<string, string | Uint8Array>} files Content by path under dist/.
 * @property {string[]} [sources] Absolute paths of the files whose bytes are in `files`.
 * @property {string[]} [imports] What `files` import at run time.
 */

const SHARED_INPUTS = ["package.json", "package-lock.json", "tsconfig.json", "scripts"];

export function filesUnder(path) {
  if (!existsSync(path)) return [];
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path)
    .sort()
    .flatMap((name) => filesUnder(join(path, name)));
}

export function digestOf(entries) {
  const hash = createHash("sha256");
  for (const [name, content] of entries) hash.update(`${name}\0${content.length}\0`).update(content);
  return hash.digest("hex");
}

/** Replaces a file in one move, since a stack may be running from dist/ while it is rebuilt. */
export function replaceFile(path, content) {
  const bytes = Buffer.from(content);
  if (existsSync(path) && bytes.equals(readFileSync(path))) return;
  mkdirSync(dirname(path), { recursive: true });
  const draft = `${path}.${process.pid}.tmp`;
  writeFileSync(draft, bytes, { mode: bytes.toString("latin1", 0, 2) === "#!" ? 0o755 : 0o644 });
  renameSync(draft, path);
}

/** Runs a step unless its inputs are as they were and its outputs are still there. */
export async function runStep(root, step) {
  const inDist = (name) => join(root, "dist", name);
  const inputs = [...SHARED_INPUTS, ...step.inputs].flatMap((path) => filesUnder(join(root, path)));
  // The root counts because the record holds absolute paths, which a moved checkout makes wrong.
  const inputDigest = digestOf([["", root], ...inputs.map((path) => [relative(root, path), readFileSync(path)])]);
  const recordPath = join(root, ".cache/build", `${step.name}.json`);
  const last = existsSync(recordPath) ? JSON.parse(readFileSync(recordPath, "utf8")) : undefined;
  if (last?.inputDigest === inputDigest && last.outputs.every((name) => existsSync(inDist(name)))) return last;

  const { files, sources = [], imports = [] } = await step.run(root);
  const outputs = Object.keys(files).sort();
  for (const name of outputs) replaceFile(inDist(name), files[name]);
  for (const name of last?.outputs ?? []) if (!(name in files)) rmSync(inDist(name), { force: true });
  const outputDigest = digestOf(outputs.map((name) => [name, files[name]]));
  const record = { inputDigest, outputDigest, outputs, sources, imports };
  replaceFile(recordPath, JSON.stringify(record));
  return record;
}
