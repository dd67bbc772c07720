import type { HarnessCatalog } from "../harness/catalog.js";
import type { Store } from "../store/store.js";

/** What it takes to submit, decide and steer. The control plane and the library each make one. */
export interface Control {
  store: Store;
  home: string;
  workspaceRootDir?: string;
  hostTimeoutMs?: number;
  /** Absent in the library, whose caller binds harnesses of its own. */
  harnesses?: HarnessCatalog;
}
