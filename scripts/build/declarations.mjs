import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

const ENTRIES = ["index.d.ts", "testing/index.d.ts", "client/index.d.ts"];
const RELATIVE_IMPORT = /(?:from |import ?\(?)"(\.[^"]*)\.js"/g;

/** Resolves to the compiler's complaints. It leaves out a file that it complains of, and writes the rest. */
function emit(root, outDir) {
  const args = ["-p", "tsconfig.types.json", "--outDir", outDir];
  return new Promise((resolve) => {
    execFile(join(root, "node_modules/.bin/tsc"), args, { cwd: root }, (error, stdout) => resolve(stdout || error));
  });
}

/** The declarations that the package's exports lead to. Checking the types is the job of `npm run typecheck`. */
export const declarations = {
  name: "declarations",
  inputs: ["src", "tsconfig.types.json"],
  async run(root) {
    const outDir = mkdtempSync(join(tmpdir(), "holdfast-types-"));
    try {
      const complaints = await emit(root, outDir);
      const files = {};
      const reached = new Set(ENTRIES);
      for (const name of reached) {
        if (!existsSync(join(outDir, name))) throw new Error(`${name} could not be written.\n${complaints}`);
        const text = readFileSync(join(outDir, name), "utf8");
        files[join("types", name)] = text;
        for (const [, path] of text.matchAll(RELATIVE_IMPORT)) reached.add(join(dirname(name), `${path}.d.ts`));
      }
      return { files };
    } finally {
      rmSync(outDir, { recursive: true, force: true });
    }
  },
};
