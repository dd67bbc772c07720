import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { S3 } from "@aws-sdk/client-s3";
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
  const credentials = { accessKeyId: accessKey, secretAccessKey: secretKey };
  const client = new S3({
    endpoint,
    credentials,
    region: "us-east-1",
    forcePathStyle: true,
    defaultsMode: "standard",
    maxAttempts: 1,
  });
  await waitFor("the bucket to take an object", async () => {
    if (!server.isRunning()) throw new Hopeless(`SeaweedFS ended as it started:\n${server.output.stderr}`);
    await client.createBucket({ Bucket: BUCKET }).catch(() => {});
    return client.putObject({ Bucket: BUCKET, Key: "ready", Body: "yes" }).catch(() => undefined);
  });

  return {
    /** The variables for a new, empty prefix. */
    environment: () => ({
      HOLDFAST_BLOB_URL: `s3://${BUCKET}/${randomUUID()}`,
      AWS_ENDPOINT_URL: endpoint,
      AWS_ACCESS_KEY_ID: accessKey,
      AWS_SECRET_ACCESS_KEY: secretKey,
      AWS_EC2_METADATA_DISABLED: "true",
    }),
    close: () => server.kill().then(() => removeDir(directory)),
  };
}
