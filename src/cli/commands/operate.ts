import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import type { Worker } from "../../api/workers.js";
import { formatAge } from "../../client/format.js";
import { createClient } from "../../client/index.js";
import { readManifest } from "../../config/manifest.js";
import type { Environment } from "../../domain/environment.js";
import { invalidRequest } from "../../domain/errors.js";
import { formatCount, shortId } from "../../domain/text.js";
import { visibleLine } from "../../domain/visible.js";
import { openClient } from "../control-plane.js";
import { addCommand, JSON_OPTION, type JsonOptions } from "../options.js";
import { note, print, printJson, printList, printReply } from "../terminal/print.js";

const HEADLINES = {
  managed: "Holdfast is running in the background; `holdfast down` stops it.",
  local: "A control plane is already running on this machine, so nothing was started.",
  remote: "HOLDFAST_URL names another machine, so nothing was started.",
};

const OWN_PACKAGE = "@holdfast/runner";

export function addOperatorCommands(program: Command): void {
  addCommand(program, "demo", "watch a run survive a killed worker and a swapped script; needs no key").action(
    async () => {
      process.exitCode = await (await import("../demo/demo.js")).runDemo(process.env);
    },
  );
  addCommand(program, "up", "start the local stack in the background and show the inbox")
    .option("--no-open", "do not open the inbox in a browser")
    .option(...JSON_OPTION)
    .action(up);
  addCommand(program, "down", "stop the local stack; held runs go on when it is next started")
    .option(...JSON_OPTION)
    .action(down);
  addCommand(program, "server", "run a control plane in the foreground").action(async () => {
    const { runAsService } = await import("../../local/service.js");
    const { runServer } = await import("../../server/main.js");
    await runAsService((environment, onListening) => runServer(environment, { onListening }), process.env);
  });
  addCommand(program, "worker", "run a worker in the foreground").action(async () => {
    const { runAsService } = await import("../../local/service.js");
    const { runWorker } = await import("../../worker/main.js");
    await runAsService((environment, onReady) => runWorker(environment, { onPolling: () => onReady() }), process.env);
  });
  addCommand(program, "doctor", "check this machine, and say what Holdfast can and cannot protect on it")
    .option("--model [provider:name]", "also send one tiny request to this model, or to the one that a run would use")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("../diagnostics/doctor.js")).doctor(options));
  addCommand(program, "manifest", "list the packages that this install is made of")
    .option("--fleet [package]", "list the workers instead, or those that have this package or package@version")
    .option(...JSON_OPTION)
    .action((options) => (options.fleet === undefined ? showManifest(options) : showFleetManifest(options)));
}

async function up(options: JsonOptions & { open: boolean }): Promise<void> {
  const { connect } = await import("../../local/connect.js");
  const connection = await connect(process.env, { onProgress: note });
  const { url, token, kind } = connection;
  await createClient(connection).me();
  const inbox = `${url}/#token=${encodeURIComponent(token)}`;
  if (options.json) return printJson({ kind, url, inbox });
  print(HEADLINES[kind]);
  print(`Inbox: ${inbox}`);
  const opener = findBrowserOpener(process.env);
  if (opener && options.open && kind === "managed" && process.stdout.isTTY) await openInbox(opener, inbox);
}

function findBrowserOpener(environment: Environment): string | undefined {
  if (environment.SSH_CONNECTION || environment.CI) return undefined;
  if (process.platform === "darwin") return "open";
  return environment.DISPLAY || environment.WAYLAND_DISPLAY ? "xdg-open" : undefined;
}

/** The browser is handed a private file that leads to the inbox: other users can read a command's arguments. */
async function openInbox(opener: string, inbox: string): Promise<void> {
  const { resolveHome } = await import("../../config/home.js");
  const { localDirectory } = await import("../../local/records.js");
  const page = join(localDirectory(resolveHome(process.env)), "inbox.html");
  const target = inbox.replace(/[&"<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  writeFileSync(page, `<!doctype html><meta http-equiv="refresh" content="0; url=${target}">\n`, { mode: 0o600 });
  // The link is printed too, so a desktop that cannot open it loses nothing.
  spawn(opener, [page], { detached: true, stdio: "ignore" })
    .on("error", () => {})
    .unref();
}

async function down(options: JsonOptions): Promise<void> {
  const { stopStack } = await import("../../local/stack.js");
  const { resolveHome } = await import("../../config/home.js");
  const { findRunningServers } = await import("../../local/records.js");
  const stopped = await stopStack(process.env);
  if (options.json) return printJson({ stopped });
  print(stopped ? "Holdfast has stopped. Open runs go on at the next command." : "No background stack is running.");
  for (const { url, process: server } of findRunningServers(resolveHome(process.env))) {
    note(`The control plane at ${url} (pid ${server.pid}) was started by hand and is still running.`);
  }
}

function showManifest(options: JsonOptions): void {
  const report = readManifest();
  const width = Math.max(...[...report.packages, ...report.externals].map(({ name }) => name.length));
  const formatRow = ({ name, version }: { name: string; version: string | null }): string =>
    `  ${name.padEnd(width)}  ${version ?? "not installed"}`;
  const sections = [
    [`holdfast ${report.version}, build ${report.build}`],
    ["Bundled:", ...report.packages.map(formatRow)],
    ["Loaded from node_modules:", ...report.externals.map(formatRow)],
  ];
  printReply(options, report, sections.map((lines) => lines.join("\n")).join("\n\n"));
}

async function showFleetManifest(options: JsonOptions & { fleet: string | true }): Promise<void> {
  const wanted = options.fleet === true ? "" : options.fleet;
  checkVersion(wanted);
  const { items: workers } = await (await openClient()).workers.list();
  const items = workers.filter((worker) => findVersions(worker, wanted || OWN_PACKAGE).length > 0);
  const none = wanted
    ? `None of ${formatCount(workers.length, "worker")} has ${visibleLine(wanted)}.`
    : "No worker is running.";
  await printList(options, { items, next_cursor: null }, none, (worker) => ({
    WORKER: shortId(worker.id),
    HOSTNAME: worker.hostname,
    STATE: worker.state,
    SEEN: formatAge(worker.last_seen_at),
    BUILD: worker.manifest.build.slice(0, 12),
    VERSION: findVersions(worker, wanted || OWN_PACKAGE).join(", "),
  }));
}

/** The versions of `name` or `name@version` that a worker has, bundled or installed. */
function findVersions({ manifest }: Worker, wanted: string): string[] {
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
  throw invalidRequest("Give a whole version, such as undici@6.21.0, or only the name to see every version.");
}
