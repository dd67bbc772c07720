import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { promisify } from "node:util";
import { filesUnder } from "./step.mjs";

/** Type declarations for the package's exports. Checking the types is the job of `npm run typecheck`. */
export const declarations = {
  name: "declarations",
  inputs: ["src", "tsconfig.types.json"],
  async run(root) {
    const outDir = mkdtempSync(join(tmpdir(), "holdfast-types-"));
    try {
      const tsc = join(root, "node_modules/.bin/tsc");
      await promisify(execFile)(tsc, ["-p", "tsconfig.types.json", "--outDir", outDir], { cwd: root }).catch(
        (error) => {
          throw new Error(error.stdout || error.message);
        },
      );
      const files = filesUnder(outDir).map((path) => [join("types", relative(outDir, path)), readFileSync(path)]);
      return { files: Object.fromEntries(files) };
    } finally {
      rmSync(outDir, { recursive: true, force: true });
    }
  },
};
