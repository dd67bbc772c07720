import { counted } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { note, print, printJson } from "../../terminal/print.js";

export async function drain(host: string | undefined, { json }: { json?: boolean }): Promise<void> {
  const { drainHost } = await import("../../../worker/drain.js");
  const hostId = await drainHost(process.env, {
    host,
    onWaiting: (turns) => note(`Waiting for ${counted(turns, "turn")} to come to rest.`),
  });
  if (json) printJson({ host_id: hostId, drained: true });
  else print(`${visibleLine(hostId)} is drained, and its workers can be stopped.`);
}
