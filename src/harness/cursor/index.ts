import { errorMessage, HoldfastError, systemErrorCode } from "../../domain/errors.js";
import { CURSOR_SDK } from "../declaration.js";
import { createExternalAdapter } from "../external/adapter.js";
import type { HarnessAdapter } from "../port.js";
import type { CursorSdk } from "./sdk.js";

export interface CursorAdapterOptions {
  /** Loads `@cursor/sdk`, or something that stands in for it. */
  loadSdk?: () => Promise<unknown>;
}

const OLDEST_NODE = CURSOR_SDK.node;
const INSTALL = `npm install ${CURSOR_SDK.name}@${CURSOR_SDK.version}`;

/** The adapter for Cursor's local agents. Creating it is free: `boot` loads the SDK, which is an optional peer. */
export function createCursorAdapter({ loadSdk }: CursorAdapterOptions = {}): HarnessAdapter {
  return createExternalAdapter({
    name: "cursor",
    subagents: "none",
    async boot(config) {
      const sdk = (await (loadSdk?.() ?? import(CURSOR_SDK.name)).catch(throwTranslated)) as CursorSdk;
      // An SDK from before `local.fs` would ignore that option, and keep its shell.
      if (typeof sdk.emptyFs !== "function") {
        throw new HoldfastError(
          "gate_unverified",
          `This version of @cursor/sdk cannot give up its shell; run: ${INSTALL}`,
        );
      }
      const { createCursorEngine } = await import("./engine.js");
      return {
        async createEngine(turn) {
          const engine = createCursorEngine(sdk, config, turn);
          if (!loadSdk) checkNode(process.versions.node);
          return engine;
        },
      };
    },
  });
}

/** On Node 20 the SDK loads, and then crashes the whole process at its first run. */
export function checkNode(version: string): void {
  if (version.localeCompare(OLDEST_NODE, "en", { numeric: true }) >= 0) return;
  const message = `@cursor/sdk needs Node ${OLDEST_NODE} or later, and this worker has ${version}; run it on a newer Node.`;
  throw new HoldfastError("unsupported_platform", message);
}

function throwTranslated(cause: unknown): never {
  if (systemErrorCode(cause) === "ERR_MODULE_NOT_FOUND") {
    const message = `The cursor harness needs @cursor/sdk beside Holdfast; run: ${INSTALL}`;
    throw new HoldfastError("harness_not_installed", message, { cause });
  }
  const message = `@cursor/sdk did not load (${errorMessage(cause)}); it needs Node ${OLDEST_NODE} or later.`;
  throw new HoldfastError("plugin_load_failed", message, { cause });
}
