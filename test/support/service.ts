import type { Environment } from "../../src/domain/environment.js";
import type { TestProcess } from "./process.js";

export type TestService = ReturnType<typeof createService>;

/** A server or worker that a test can kill, freeze and start again. `launch` resolves once it is ready. */
export function createService(
  name: string,
  launch: (env: Environment, started: (life: TestProcess) => void) => Promise<void>,
) {
  const lives: TestProcess[] = [];
  const current = (): TestProcess => lives.at(-1) as TestProcess;
  const log = (): string => lives.map(({ output }) => output.stdout + output.stderr).join("");
  const kill = async (): Promise<void> => lives.at(-1)?.kill();
  /** `env` is added to the service's environment, for this life only. */
  const start = (env: Environment = {}): Promise<void> => launch(env, (life) => lives.push(life));

  return {
    name,
    get process() {
      return current();
    },
    start,
    /** SIGKILL to its process group. Supervisors and their commands are in other groups, and live on. */
    kill,
    /** SIGTERM; resolves once it has exited. */
    stop: () => current().kill("SIGTERM"),
    freeze: () => current().signal("SIGSTOP"),
    thaw: () => current().signal("SIGCONT"),
    /** Kills it if it is running, and starts it again. */
    restart: (env?: Environment) => kill().then(() => start(env)),
    /** Everything that it has printed, in all its lives. */
    log,
    /** The JSON lines of its log. */
    records: (): Record<string, unknown>[] =>
      log()
        .split("\n")
        .filter((line) => line.startsWith("{") && line.endsWith("}"))
        .map((line) => JSON.parse(line)),
  };
}
