// The detached process that owns a home's background stack.
import { toFailure } from "../../domain/errors.js";
import { readRecord, removeRecord } from "../records.js";
import { sendStatus } from "../service.js";
import { endServices } from "../stack.js";
import { createKeeper } from "./keeper.js";
import { lockHome } from "./lock.js";

const HOME_CHECK_MS = 2_000;

async function run(home: string): Promise<void> {
  const lock = lockHome(home);
  // Another command was quicker; the one that started this process will find that keeper's record.
  if (!lock) return;

  const keeper = createKeeper(home, lock, process.env);
  let homeCheck: NodeJS.Timeout | undefined;
  const stopRequested = new Promise<void>((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => resolve());
    homeCheck = setInterval(() => lock.isInPlace() || resolve(), HOME_CHECK_MS);
  });
  await endServices(readRecord(home, "stack"));
  try {
    await Promise.race([stopRequested, keeper.start().then(() => stopRequested)]);
  } finally {
    clearInterval(homeCheck);
    await keeper.stop();
    if (lock.isInPlace()) removeRecord(home, "stack");
  }
}

try {
  await run(process.argv[2] ?? "");
  process.exit(0);
} catch (error) {
  await sendStatus({ kind: "failed", failure: toFailure(error) });
  process.exit(1);
}
