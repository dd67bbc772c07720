import { join } from "node:path";
import { LOCAL_ORG_ID } from "../../src/domain/ids.js";
import { openStore } from "../../src/store/open.js";
import { afterThisTest } from "../support/cleanup.js";
import { tempDir } from "../support/temp-dir.js";

export const OWNER = { id: `${LOCAL_ORG_ID}/owner`, name: "owner", orgId: LOCAL_ORG_ID, role: "admin" as const };

/** A store in a new home, with a clock that the test moves. */
export async function openControl(databaseUrl?: string) {
  const home = tempDir();
  let nowMs = Date.UTC(2030, 0, 1);
  const options = {
    home,
    databaseUrl: databaseUrl ?? `sqlite:${join(home, "holdfast.db")}`,
    clock: () => new Date(nowMs),
  };
  const store = await openStore(options);
  afterThisTest(() => store.close());
  const advance = (ms: number) => {
    nowMs += ms;
  };
  return { store, home, options, advance };
}
