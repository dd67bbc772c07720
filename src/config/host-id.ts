import { existsSync } from "node:fs";
import { join } from "node:path";
import { randomId } from "../domain/ids.js";
import { readOrCreateValue as keptValue } from "../os/files.js";

const hostIdPath = (home: string): string => join(home, "host-id");

/** Workers that share a home share its claims and workspaces, so the home is what makes a host. */
export const loadHostId = (home: string): string => keptValue(hostIdPath(home), () => randomId("hst"));

/** Undefined for a home in which no worker has run. */
export const findHostId = (home: string): string | undefined =>
  existsSync(hostIdPath(home)) ? loadHostId(home) : undefined;
