// Wrapped: the bare agent inside one plain activity, on a worker with Temporal's defaults.
import { fileURLToPath } from "node:url";
import { NativeConnection, Worker } from "@temporalio/worker";
import { runAgent } from "./agent.mjs";

const worker = await Worker.create({
  connection: await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS }),
  taskQueue: "wrapped",
  workflowsPath: fileURLToPath(new URL("wrapped-workflow.mjs", import.meta.url)),
  activities: { runAgent },
});
console.log("polling");
await worker.run();
