import { existsSync } from "node:fs";
import { join } from "node:path";
import { randomId } from "../domain/ids.js";
import { keptValue } from "../os/kept-value.js";

const pathOf = (home: string): string => join(home, "host-id");

/** Workers that share a home share its claims and workspaces, so the home is what makes a host. */
export const hostIdOf = (home: string): string => keptValue(pathOf(home), () => randomId("hst"));

/** Undefined for a home in which no worker has run. */
export const existingHostIdOf = (home: string): string | undefined =>
  existsSync(pathOf(home)) ? hostIdOf(home) : undefined;
