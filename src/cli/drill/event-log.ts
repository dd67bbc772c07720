// The drill's own record of what happened, in the file `witness`. Commands append to it, so it owes nothing
// to Holdfast's store.
import { appendFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export interface LoggedEvent {
  tag: string;
  event: "approved" | "began" | "ended";
}

export type EventLog = ReturnType<typeof createEventLog>;

/** The scripts sit beside the workspaces, so that running them changes no workspace. */
export const SCRIPTS = { gated: "../gated.sh", allowed: "../allowed.sh" };

export const expectedOutput = (tag: string): string => `output of ${tag}\n`;

const SCRIPT = `echo "$1 began" >> ../witness
sleep "$2"
echo "output of $1"
echo "$1 ended" >> ../witness
exit "$3"
`;

export function createEventLog(workspacesDir: string) {
  const path = join(workspacesDir, "witness");
  writeFileSync(path, "");
  for (const script of Object.values(SCRIPTS)) writeFileSync(join(workspacesDir, "any", script), SCRIPT);
  return {
    approve: (tag: string) => appendFileSync(path, `${tag} approved\n`),
    /** Lets commands find the scripts and the record from the workspaces in another directory too. */
    extendTo(otherDir: string) {
      mkdirSync(otherDir, { recursive: true });
      for (const name of ["../witness", ...Object.values(SCRIPTS)])
        symlinkSync(join(workspacesDir, "any", name), join(otherDir, "any", name));
    },
    lines: () =>
      [...readFileSync(path, "utf8").matchAll(/^(\S+) (approved|began|ended)$/gm)].map(
        ([, tag, event]) => ({ tag, event }) as LoggedEvent,
      ),
  };
}
