import { realpathSync } from "node:fs";
import { HoldfastError, invalidRequest } from "../../domain/errors.js";
import { visibleLine } from "../../domain/visible.js";
import { EXIT } from "../exit.js";
import type { JsonOptions } from "../options.js";
import { hasTerminal, print, printJson } from "../terminal/print.js";
import { saveTrustedDigest } from "./answers.js";
import { loadProjectFile } from "./project-file.js";
import { listProjectFiles, PROJECT_FILE } from "./project-path.js";
import { askToTrust, formatProjectFile } from "./questions.js";

export async function trustProject(options: JsonOptions & { digest?: string; revoke?: boolean }): Promise<void> {
  const here = realpathSync(".");
  const [path] = listProjectFiles(here);
  if (!path) throw new HoldfastError("not_found", `This project has no ${PROJECT_FILE}; write one with holdfast init.`);
  if (options.revoke) {
    await saveTrustedDigest(path, undefined);
    return print(`${visibleLine(path)} is no longer trusted.`);
  }

  const file = await loadProjectFile(path, here);
  const { digest, sources, serverFiles } = file;
  if (options.digest !== undefined) {
    if (options.digest !== digest)
      throw new HoldfastError("conflict", "That is not the digest of the file as it is now; review it again.");
    await saveTrustedDigest(path, digest);
  }
  const trusted = file.trust === "trusted" || options.digest !== undefined;
  if (options.json) return printJson({ path, trusted, digest, sources, server_files: serverFiles });
  if (options.digest === undefined && (trusted || !hasTerminal())) {
    print(formatProjectFile(file).join("\n"));
    if (trusted) return;
    throw invalidRequest(
      `There is no terminal to ask in, so nothing was trusted; read it, then add --digest ${digest}`,
    );
  }
  if (trusted || (await askToTrust(process.stdin, file, "leave it untrusted"))) print(`Trusted ${visibleLine(path)}.`);
  else process.exitCode = EXIT.failed;
}
