import { join } from "node:path";
import { devServerArguments, ensureTemporal } from "../../src/local/dev-server.js";
import { testPort } from "./ports.js";
import { startProcess } from "./process.js";
import { createService } from "./service.js";
import { removeDir, tempDir } from "./temp-dir.js";

export type TestTemporal = Awaited<ReturnType<typeof startTemporal>>;

/** A real dev server whose state and address survive `kill` and `restart`. Outside a test, call `close`. */
export async function startTemporal(serverArguments = devServerArguments) {
  const program = await ensureTemporal(process.env);
  const directory = tempDir();
  let port = await testPort();
  let hasRun = false;
  const service = createService("temporal", async (env, started) => {
    // It picks its internal ports itself, and may lose one to a test that runs beside this one.
    for (let attempt = 1; ; attempt++) {
      const databaseFile = join(directory, `${port}.db`);
      const life = startProcess(program, serverArguments({ port, databaseFile }), { env });
      started(life);
      try {
        await life.waitForOutput(/^(Temporal )?Server: /m);
        hasRun = true;
        return;
      } catch (error) {
        if (attempt === 3 || life.isRunning()) throw error;
        if (!hasRun) port = await testPort();
      }
    }
  });
  await service.start();
  const close = async (): Promise<void> => {
    await service.kill();
    removeDir(directory);
  };
  return Object.assign(service, { address: `127.0.0.1:${port}`, close });
}
