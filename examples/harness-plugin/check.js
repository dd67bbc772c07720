import { runContractKit } from "@holdfast/runner/testing";

const { passed, results } = await runContractKit({ module: new URL("./adapter.js", import.meta.url) });
for (const { check, status, reason = "" } of results) console.log(status.padEnd(8), check.padEnd(15), reason);
process.exitCode = passed ? 0 : 1;
