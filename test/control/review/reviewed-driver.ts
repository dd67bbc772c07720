import { join } from "node:path";
import { decideChanges } from "../../../src/control/review/decide.js";
import { listChanges, readDiff, readPatch } from "../../../src/control/review/read.js";
import { openStore } from "../../../src/store/open.js";
import { startHermeticDriver } from "../../../src/testing/hermetic-driver.js";
import { actor } from "./rig.js";

export const call = (name, args) => ({ calls: [{ name, args }] });

/**
 * Real turns, whose model gives the replies of `work` one after another. A function among them is something that a
 * person does while the model thinks.
 */
export async function reviewedDriver(files = {}, clock?: () => Date) {
  const replies = [];
  async function script() {
    while (typeof replies[0] === "function") await replies.shift()();
    return replies.shift() ?? "Done.";
  }
  const driver = await startHermeticDriver({ files, script });
  const { home } = driver;
  const store = await openStore({ home, databaseUrl: `sqlite:${join(home, "holdfast.db")}`, clock });
  const control = { store, home };
  return {
    driver,
    control,
    at: (path) => join(driver.workspace, path),
    work(steps, request = {}) {
      replies.push(...steps);
      return driver.run({ message: "Work", ...request });
    },
    async approve({ id, pending_approvals: [offer] }) {
      await driver.decide(offer, "approve");
      return driver.turn(id);
    },
    decide: ({ id }, action, more = {}) => decideChanges(control, actor, id, { action, ...more }),
    changes: ({ id }) => listChanges(control, actor, id),
    diff: ({ id }) => readDiff(control, actor, id),
    patch: async ({ id }) => (await readPatch(control, actor, id)).toString(),
    close: () => store.close().then(driver.close),
  };
}
