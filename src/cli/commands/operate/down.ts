import { resolveHome as homeOf } from "../../../config/addresses.js";
import { stopStack } from "../../../local/index.js";
import { runningServersOf } from "../../../local/records.js";
import { note, print, printJson } from "../../terminal/print.js";

export async function down(options: { json?: boolean }): Promise<void> {
  const stopped = await stopStack(process.env);
  if (options.json) return printJson({ stopped });
  print(stopped ? "Holdfast has stopped. Open runs go on at the next command." : "No background stack is running.");
  for (const { url, process: server } of runningServersOf(homeOf(process.env))) {
    note(`The control plane at ${url} (pid ${server.pid}) was started by hand and is still running.`);
  }
}
