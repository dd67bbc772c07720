import type { Worker } from "../../../api/operations.js";
import { ageOf } from "../../../client/format.js";
import { HoldfastError } from "../../../domain/errors.js";
import { counted, shortId } from "../../../domain/text.js";
import { visibleLine } from "../../../domain/visible.js";
import { openClient } from "../../control-plane.js";
import { printJson } from "../../terminal/print.js";
import { printTable } from "../../terminal/table.js";

const OWN_PACKAGE = "@holdfast/runner";

/** The versions of `name` or `name@version` that a worker has, bundled or installed. */
function versionsIn({ manifest }: Worker, wanted: string): string[] {
  const all = [{ name: OWN_PACKAGE, version: manifest.version }, ...manifest.packages, ...manifest.externals];
  const matches = all.filter(({ name, version }) =>
    [name, `${name}@${version}`].some((it) => it.toLowerCase() === wanted.toLowerCase()),
  );
  return [...new Set(matches.flatMap(({ version }) => version ?? []))];
}

/** A range matches nothing, which would read as "no worker is affected". */
function checkVersion(wanted: string): void {
  const version = /^.+@(.*)$/.exec(wanted)?.[1];
  if (version === undefined || /^\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(version)) return;
  const message = "Give a whole version, such as undici@6.21.0, or only the name to see every version.";
  throw new HoldfastError("invalid_request", message);
}

export async function fleetManifest(wanted: string, options: { json?: boolean }): Promise<void> {
  checkVersion(wanted);
  const { items: workers } = await (await openClient()).workers.list();
  const items = workers.filter((worker) => versionsIn(worker, wanted || OWN_PACKAGE).length > 0);
  if (options.json) return printJson({ items, next_cursor: null });
  printTable(
    ["WORKER", "HOSTNAME", "STATE", "SEEN", "BUILD", "VERSION"],
    items.map((worker) => [
      shortId(worker.id),
      worker.hostname,
      worker.state,
      ageOf(worker.last_seen_at),
      worker.manifest.build.slice(0, 12),
      versionsIn(worker, wanted || OWN_PACKAGE).join(", "),
    ]),
    wanted ? `None of ${counted(workers.length, "worker")} has ${visibleLine(wanted)}.` : "No worker is running.",
  );
}
