import { condition, defineQuery, defineSignal, proxyActivities, setHandler } from "@temporalio/workflow";

const { runAgent } = proxyActivities({ startToCloseTimeout: "1 hour", retry: { maximumAttempts: 1 } });

export async function wrapped(job) {
  let asked = 0;
  let approved = 0;
  setHandler(defineSignal("approve"), () => void approved++);
  setHandler(defineQuery("isAsking"), () => asked > approved);
  for (let approve = false; await runAgent({ ...job, approve }); approve = true) {
    asked++;
    await condition(() => approved >= asked);
  }
}
