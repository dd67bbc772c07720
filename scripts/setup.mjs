// `npm run setup`: installs, builds, and links the command into ~/.local/bin. `npm link` needs root on a system Node.
import { lstatSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ensureBuilt } from "./install.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const [program, bin] = [join(root, "dist/cli.js"), join(homedir(), ".local/bin")];
const link = join(bin, "holdfast");

if (lstatSync(link, { throwIfNoEntry: false })?.isSymbolicLink() === false) {
  console.error(`holdfast: ${link} is another program; move it away, and run this again.`);
  process.exit(1);
}
ensureBuilt(root);
mkdirSync(bin, { recursive: true });
rmSync(link, { force: true });
symlinkSync(program, link);

console.log(`Linked ${link} to this clone.`);
if (!process.env.PATH.split(delimiter).some((entry) => resolve(entry) === bin)) {
  console.log(
    'Its folder is not on your PATH. Run this, and add it to your shell\'s profile:\n\n  export PATH="$HOME/.local/bin:$PATH"',
  );
}
