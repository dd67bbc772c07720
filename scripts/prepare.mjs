// npm runs this after an install in the checkout, before packing, and for an install from a git URL.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { createRequire } from "node:module";

const modules = new URL("../node_modules/", import.meta.url);

// Temporal's package holds a library of 30 MB for each of five systems, and their source.
const bridge = new URL("@temporalio/core-bridge/", modules);
if (existsSync(bridge)) {
  const ours = createRequire(bridge)("./common.js").getPrebuiltTargetName();
  const others = readdirSync(new URL("releases", bridge)).filter((name) => name !== ours);
  for (const path of ["sdk-core", ...others.map((name) => `releases/${name}`)]) {
    rmSync(new URL(path, bridge), { recursive: true, force: true });
  }
}

// `npm ci --omit=dev` has no tools to build with: it is run to slim down a checkout that is already built.
if (existsSync(new URL("esbuild", modules))) await import("./build.mjs");
else console.error("The development dependencies are not installed, so dist/ is left as it is.");
