// Apart from the adapter, because every worker reads this and only some load the engine.

/** The optional package, at the version that is tested, and the oldest Node on which it works. */
export const CURSOR_SDK = { name: "@cursor/sdk", version: "1.5.3", node: "22.13" };

export type CursorSdk = typeof import("@cursor/sdk");
