// A real ntfy server, and a subscriber that does with its messages what ntfy's apps do.
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { findOnPath } from "../../../src/os/programs.js";
import { fetched } from "../../fleet/programs.js";
import { startProcess, tempDir, testPort, waitFor } from "../../support/index.js";
import { createService } from "../../support/service.js";

export interface NtfyMessage {
  sequence_id: string;
  title: string;
  message: string;
  priority?: number;
  click?: string;
  actions?: { label: string; url: string; body: string }[];
}

export type NtfyServer = Awaited<ReturnType<typeof startNtfy>>;

/** Its messages survive `kill` and `restart`. Outside a test, call `kill`. */
export async function startNtfy(settings: Record<string, string> = {}) {
  const program = findOnPath("ntfy", process.env) ?? join(fetched("ntfy"), "ntfy");
  const directory = tempDir({ "server.yml": "" });
  const address = `127.0.0.1:${await testPort()}`;
  const url = `http://${address}`;
  const env = {
    NTFY_CONFIG_FILE: join(directory, "server.yml"),
    NTFY_LISTEN_HTTP: address,
    NTFY_CACHE_FILE: join(directory, "cache.db"),
    NTFY_VISITOR_REQUEST_LIMIT_EXEMPT_HOSTS: "127.0.0.1",
    ...settings,
  };
  const service = createService("ntfy", async (_env, started) => {
    started(startProcess(program, ["serve"], { env, cwd: directory }));
    await waitFor("ntfy to listen", () => fetch(`${url}/v1/health`).catch(() => undefined));
  });
  await service.start();

  function subscribe(topic = randomBytes(16).toString("hex"), headers: Record<string, string> = {}) {
    const history = async (): Promise<NtfyMessage[]> => {
      const lines = await (await fetch(`${url}/${topic}/json?poll=1`, { headers })).text();
      return lines.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
    };
    /** The notification of that sequence id as it now stands, once it matches. */
    const shown = (id: string, pattern = /./): Promise<NtfyMessage> =>
      waitFor(`${id} to show ${pattern}`, async () => {
        const latest = (await history()).findLast(({ sequence_id }) => sequence_id === id);
        return latest && pattern.test(`${latest.title}\n${latest.message}`) && latest;
      });
    return { topic, history, shown };
  }
  return Object.assign(service, { url, subscribe });
}

export const listLabels = ({ actions = [] }: NtfyMessage): string[] => actions.map(({ label }) => label);

export function findButton({ actions = [] }: NtfyMessage, label: string) {
  const button = actions.find((action) => action.label === label);
  if (!button) throw new Error(`The message has no button ${label}.`);
  return button;
}

export async function press({ url, body }: { url: string; body: string }): Promise<string> {
  const response = await fetch(url, { method: "POST", body });
  return response.ok ? "ok" : `${response.status} ${(await response.json()).detail}`;
}
