// npm runs this after an install in the checkout, before packing, and for an install from a git URL.
import { existsSync } from "node:fs";

// `npm ci --omit=dev` has no tools to build with: it is run to slim down a checkout that is already built.
if (existsSync(new URL("../node_modules/esbuild", import.meta.url))) await import("./build.mjs");
else console.error("The development dependencies are not installed, so dist/ is left as it is.");
