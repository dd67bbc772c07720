import { randomInt } from "node:crypto";
import { findFreePort } from "../../src/os/ports.js";

/** A free port below the range that the kernel hands out, so that it stays free while its server restarts. */
export const testPort = (): Promise<number> =>
  findFreePort(...Array.from({ length: 10 }, () => randomInt(10_000, 32_000)));
