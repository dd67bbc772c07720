import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "../../../client/index.js";
import { resolveHome as homeOf } from "../../../config/addresses.js";
import type { Environment } from "../../../domain/environment.js";
import { connect } from "../../../local/index.js";
import { localDirOf } from "../../../local/records.js";
import { note, print, printJson } from "../../terminal/print.js";

const HEADLINES = {
  managed: "Holdfast is running in the background; `holdfast down` stops it.",
  local: "A control plane is already running on this machine, so nothing was started.",
  remote: "HOLDFAST_URL names another machine, so nothing was started.",
};

function openerOf(environment: Environment): string | undefined {
  if (environment.SSH_CONNECTION || environment.CI) return undefined;
  if (process.platform === "darwin") return "open";
  return environment.DISPLAY || environment.WAYLAND_DISPLAY ? "xdg-open" : undefined;
}

/** The browser is handed a private file that leads to the inbox: other users can read a command's arguments. */
function openInbox(opener: string, inbox: string, environment: Environment): void {
  const page = join(localDirOf(homeOf(environment)), "inbox.html");
  const target = inbox.replace(/[&"<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  writeFileSync(page, `<!doctype html><meta http-equiv="refresh" content="0; url=${target}">\n`, { mode: 0o600 });
  // The link is printed too, so a desktop that cannot open it loses nothing.
  spawn(opener, [page], { detached: true, stdio: "ignore" })
    .on("error", () => {})
    .unref();
}

export async function up(options: { open: boolean; json?: boolean }): Promise<void> {
  const connection = await connect(process.env, { onProgress: note });
  const { url, token, kind } = connection;
  await createClient(connection).me();
  const inbox = `${url}/#token=${encodeURIComponent(token)}`;
  if (options.json) return printJson({ kind, url, inbox });
  print(HEADLINES[kind]);
  print(`Inbox: ${inbox}`);
  const opener = openerOf(process.env);
  if (opener && options.open && kind === "managed" && process.stdout.isTTY) openInbox(opener, inbox, process.env);
}
