import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { applyWorktree } from "../../../src/control/worktree/apply.js";
import { openStore } from "../../../src/store/open.js";
import { afterThisTest } from "../../support/index.js";
import { ALLOW_ALL, drive, sh } from "../../turn/driver.js";
import { GIT_ENVIRONMENT } from "../../workspace/sample.js";
import { actor } from "../review/rig.js";

/** A task that `runMessage` carries out. */
export const toTask = (command: string): string => `«${command}»`;

/** A model that runs the command in the latest message. For `write <path>`, it uses the file tool. */
export function runMessage({ messages }) {
  const { role, text } = messages.at(-1);
  const command = role === "user" && /«(.*?)»/s.exec(text)?.[1];
  if (!command) return "Done.";
  const file_path = /^write (.+)/.exec(command)?.[1];
  return { calls: [file_path ? { name: "write_file", args: { file_path, content: "agent\n" } } : sh(command)] };
}

export const bash = (cwd: string, script: string): string =>
  execFileSync("bash", ["-ec", script], { cwd, env: GIT_ENVIRONMENT, encoding: "utf8", stdio: "pipe" });

/** Every name, mode, link target and content, apart from `.git`. */
export const LIST_FILES = `find . -mindepth 1 -name .git -prune -o -print0 | LC_ALL=C sort -z | while IFS= read -rd '' path; do
  printf '%q %s ' "$path" "$(ls -ld "$path" | head -c 10)"
  if [ -L "$path" ]; then readlink "$path"; elif [ -f "$path" ]; then cksum < "$path"; else echo; fi
done`;

/** Real turns on a repository whose first commit has what `prepare` makes. */
export async function worktreeRig(prepare = "seq 20 > lines") {
  const driver = await drive({ script: runMessage, agent: ALLOW_ALL });
  const { home, workspace } = driver;
  const user = (script: string) => bash(workspace, script);
  user(`git init -qb main\n${prepare}\ngit add -A; git commit -qm first`);
  const store = await openStore({ home, databaseUrl: `sqlite:${join(home, "holdfast.db")}` });
  afterThisTest(() => store.close());
  const control = { store, home };

  /** Not through the driver, which would look for a deleted execution when it closes. */
  const submit = (command: string, request = {}) => {
    const fresh = "session_id" in request ? {} : { agent: ALLOW_ALL, workspace: { path: workspace, worktree: true } };
    return driver.executions.create({ message: toTask(command), ...fresh, ...request });
  };
  const run = async (command: string, request = {}) => driver.turn((await submit(command, request)).id);
  return {
    ...{ driver, control, user, submit, run },
    followUp: ({ session_id }, command: string) => run(command, { session_id }),
    apply: ({ id }, request = {}) => applyWorktree(control, actor, id, request),
    undo: ({ id }) => applyWorktree(control, actor, id, { undo: true }),
    files: () => user(LIST_FILES),
    notices: async ({ id }) =>
      (await driver.executions.events(id)).flatMap((event) => (event.type === "notice" ? event.text : [])),
  };
}
