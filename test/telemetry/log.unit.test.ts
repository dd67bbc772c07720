import { expect, test } from "vitest";
import { configFromEnvironment } from "../../src/config/runner-config.js";
import { createLogger } from "../../src/telemetry/log.js";

test("a log line holds no key, token or database password, wherever it turns up", () => {
  const lines: string[] = [];
  const log = createLogger("worker", { OPENAI_API_KEY: "sk-0123456789" }, { write: (line) => lines.push(line) });
  log.child({ execution_id: "aex_1" }).error(
    {
      err: new Error("Bad key sk-0123456789"),
      headers: { authorization: "Bearer abc" },
      url: "postgres://u:pw@db/x",
    },
    "failed",
  );
  expect(JSON.parse(lines[0])).toMatchObject({
    execution_id: "aex_1",
    err: { message: "Bad key [redacted]" },
    headers: { authorization: "[redacted]" },
    url: "postgres://u:[redacted]@db/x",
  });
});

test("a variable that should be a number and is not is named", () => {
  expect(() => configFromEnvironment({ HOLDFAST_HEARTBEAT_TIMEOUT_MS: "8s" })).toThrow(
    /HOLDFAST_HEARTBEAT_TIMEOUT_MS is "8s"/,
  );
});
