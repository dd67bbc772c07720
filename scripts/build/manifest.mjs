import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import { packageNameOf, packagesOf } from "./packages.mjs";
import { digestOf, replaceFile } from "./step.mjs";

function noticeOf({ name, version, license, directory }) {
  const texts = readdirSync(directory, { withFileTypes: true })
    .filter((entry) => !entry.isDirectory() && /^(licen[cs]e|notice|copying)\b/i.test(entry.name))
    .map((entry) => readFileSync(join(directory, entry.name), "utf8").trim());
  const terms = typeof license === "string" ? license : "see the package";
  return [`${name} ${version} (${terms})`, ...texts].join("\n\n");
}

/** Every dependency that is loaded from node_modules at run time, whether a bundle names it or computes its name. */
function externalsOf(declared, results, packages) {
  const bundled = new Set(packages.map(({ name }) => name));
  const imported = results.flatMap((result) => result.imports).filter((specifier) => !isBuiltin(specifier));
  const optional = Object.keys({ ...declared.optionalDependencies, ...declared.peerDependencies });
  return [...new Set([...imported.map(packageNameOf), ...optional.filter((name) => !bundled.has(name))])].sort();
}

/** Writes what the bundles of `results` are made of, and the licences that come with that. */
export function writeManifest(root, results) {
  const declared = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const packages = packagesOf(
    root,
    results.flatMap((result) => result.sources),
  );
  const manifest = {
    version: declared.version,
    build: digestOf(results.map((result) => ["", result.outputDigest])).slice(0, 16),
    packages: packages.map(({ name, version }) => ({ name, version })),
    externals: externalsOf(declared, results, packages),
  };
  const notices = ["The files in this folder contain code from the packages below.", ...packages.map(noticeOf)];
  replaceFile(join(root, "dist/THIRD-PARTY-NOTICES.txt"), `${notices.join(`\n\n${"-".repeat(80)}\n\n`)}\n`);
  replaceFile(join(root, "dist/manifest.json"), `${JSON.stringify(manifest, null, 2)}\n`);
}
