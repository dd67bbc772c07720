import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { startTemporal, startTestStack, type TestStackOptions, type TestTemporal } from "../support/index.js";
import { startPostgres, type TestPostgres } from "./postgres.js";

/** One Postgres and one Temporal for a file's tests, each of which starts a fleet of its own on them. */
export function useFleets() {
  const servers = {} as { postgres: TestPostgres; temporal: TestTemporal };
  beforeAll(async () => {
    [servers.postgres, servers.temporal] = await Promise.all([startPostgres(), startTemporal()]);
  });
  afterAll(() => Promise.all([servers.postgres?.close(), servers.temporal?.close()]));

  /** A control plane whose home no worker shares. */
  async function startFleet(options: TestStackOptions) {
    const env = {
      HOLDFAST_DATABASE_URL: await servers.postgres.createDatabase(),
      HOLDFAST_SECRET_KEY: "shared",
      ...options.env,
    };
    const stack = await startTestStack({ ...options, env, temporal: servers.temporal, worker: false });
    return {
      ...stack,
      async addHost(name: string, more = {}) {
        const home = join(stack.root, name);
        const worker = await stack.addWorker({ HOLDFAST_HOME: home, ...more });
        return Object.assign(worker, {
          home,
          workspaceOf: ({ session_id }) => join(home, "workspaces/sessions", session_id),
        });
      },
      /** Creates an execution in a managed workspace. */
      start: (message: string, request = {}) => stack.client.executions.create({ message, ...request }),
      async noticesOf(id: string) {
        const texts: string[] = [];
        for await (const event of stack.client.executions.events(id))
          if (event.type === "notice") texts.push(event.text);
        return texts;
      },
    };
  }
  return { servers, startFleet };
}

export const execute = (...commands: string[]) => ({
  calls: commands.map((command) => ({ name: "execute", args: { command } })),
});

export const ALLOW_ALL = { policy: { default: "allow" } };
