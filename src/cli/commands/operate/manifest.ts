import { readManifest } from "../../../config/manifest.js";
import { print, printJson } from "../../terminal/print.js";

export function manifest(options: { json?: boolean }): void {
  const report = readManifest();
  if (options.json) {
    printJson(report);
    return;
  }
  const width = Math.max(...[...report.packages, ...report.externals].map(({ name }) => name.length));
  const rowOf = ({ name, version }: { name: string; version: string | null }): string =>
    `  ${name.padEnd(width)}  ${version ?? "not installed"}`;
  print(`holdfast ${report.version}, build ${report.build}`);
  print(["", "Bundled:", ...report.packages.map(rowOf)].join("\n"));
  print(["", "Loaded from node_modules:", ...report.externals.map(rowOf)].join("\n"));
}
