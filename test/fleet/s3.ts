import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import { testPort } from "../support/ports.js";
import { startProcess } from "../support/process.js";
import { removeDir, tempDir } from "../support/temp-dir.js";
import { Hopeless, waitFor } from "../support/wait-for.js";
import { seaweedProgram } from "./programs.js";

export type TestS3 = Awaited<ReturnType<typeof startS3>>;

const BUCKET = "holdfast";

/** SeaweedFS on loopback, which checks signatures. Outside a test, call `close`. */
export async function startS3() {
  const [accessKey, secretKey] = ["holdfast", randomUUID()];
  const identity = {
    name: "holdfast",
    credentials: [{ accessKey, secretKey }],
    actions: ["Admin", "Read", "Write", "List"],
  };
  const directory = tempDir({ "s3.json": JSON.stringify({ identities: [identity] }) });
  const ports: Record<string, number> = {};
  for (const part of ["master", "volume", "filer", "s3"]) {
    for (const name of [`${part}.port`, `${part}.port.grpc`]) ports[name] = await testPort();
  }
  const flags = {
    ...ports,
    dir: directory,
    ip: "127.0.0.1",
    "ip.bind": "127.0.0.1",
    "master.telemetry": false,
    "master.peers": "none",
    "master.volumeSizeLimitMB": 256,
    "volume.minFreeSpace": 0,
    "filer.localSocket": join(directory, "filer.sock"),
    s3: true,
    "s3.config": join(directory, "s3.json"),
    "s3.localSocket": join(directory, "s3.sock"),
    "s3.port.iceberg": 0,
  };
  const args = ["server", ...Object.entries(flags).map(([name, value]) => `-${name}=${value}`)];
  const server = startProcess(seaweedProgram(), args, { cwd: directory, env: { HOME: directory, TMPDIR: directory } });

  const endpoint = `http://127.0.0.1:${ports["s3.port"]}`;
  const client = new AwsClient({ accessKeyId: accessKey, secretAccessKey: secretKey, service: "s3", retries: 0 });
  const put = (path: string, body?: string) =>
    client.fetch(`${endpoint}/${path}`, { method: "PUT", body }).catch(() => undefined);
  await waitFor("the bucket to take an object", async () => {
    if (!server.isRunning()) throw new Hopeless(`SeaweedFS ended as it started:\n${server.output.stderr}`);
    await put(BUCKET);
    return (await put(`${BUCKET}/ready`, "yes"))?.ok;
  });

  return {
    /** The variables for a new, empty prefix. */
    environment: () => ({
      HOLDFAST_BLOB_URL: `s3://${BUCKET}/${randomUUID()}`,
      AWS_ENDPOINT_URL: endpoint,
      AWS_ACCESS_KEY_ID: accessKey,
      AWS_SECRET_ACCESS_KEY: secretKey,
    }),
    close: () => server.kill().then(() => removeDir(directory)),
  };
}
