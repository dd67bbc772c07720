export { decideChanges } from "./decide.js";
export { forkSession } from "./fork.js";
export { pushSession } from "./push.js";
export { listChanges, readDiff, sessionPatch } from "./read.js";
