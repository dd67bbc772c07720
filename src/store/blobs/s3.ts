import { setTimeout as sleep } from "node:timers/promises";
import { AwsClient } from "aws4fetch";
import type { Environment } from "../../domain/environment.js";
import { HoldfastError, messageOf } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { type Blobs, splitIntoParts } from "./blobs.js";

const PART_BYTES = 8 * 1024 * 1024;
const RETRY_DELAYS_MS = [100, 400, 1500, 3000];
const PARALLEL_DELETES = 16;

interface S3Request {
  method: "GET" | "HEAD" | "PUT" | "POST" | "DELETE";
  /** Left out for a request about the bucket. */
  key?: string;
  query?: Record<string, string>;
  headers?: Record<string, string>;
  body?: Buffer | string;
  /** Statuses that are answers and not faults. */
  expected?: number[];
}

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

const valuesOf = (xml: Buffer, tag: string): string[] =>
  [...xml.toString().matchAll(new RegExp(`<${tag}>([^<]*)</${tag}>`, "g"))].map(([, text = ""]) =>
    text.replace(/&(\w+);/g, (entity, name: string) => ENTITIES[name] ?? entity),
  );

/** `url` is `s3://bucket/prefix`. The endpoint, the region and the credentials come from AWS's standard variables. */
export function s3Blobs(url: string, environment: Environment): Blobs {
  const { hostname: bucket, pathname } = new URL(url);
  const prefix = pathname.slice(1).replace(/(?<=[^/])$/, "/");
  const send = senderOf(bucket, prefix, environment);

  async function putInParts(key: string, first: Buffer, rest: AsyncIterable<Buffer>): Promise<void> {
    const [uploadId = ""] = valuesOf((await send({ method: "POST", key, query: { uploads: "" } })).body, "UploadId");
    const parts: string[] = [];
    const putPart = async (body: Buffer): Promise<void> => {
      const partNumber = String(parts.length + 1);
      const { headers } = await send({ method: "PUT", key, query: { partNumber, uploadId }, body });
      parts.push(`<Part><PartNumber>${partNumber}</PartNumber><ETag>${headers.get("etag")}</ETag></Part>`);
    };
    try {
      await putPart(first);
      for await (const part of rest) if (part.length > 0) await putPart(part);
      const body = `<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`;
      await send({ method: "POST", key, query: { uploadId }, body });
    } catch (error) {
      await send({ method: "DELETE", key, query: { uploadId } }).catch(() => {});
      throw error;
    }
  }

  async function list(folder: string): Promise<string[]> {
    const keys: string[] = [];
    for (let page: Record<string, string> | undefined = {}; page; ) {
      const { body } = await send({
        method: "GET",
        query: { "list-type": "2", prefix: `${prefix}${folder}/`, ...page },
      });
      keys.push(...valuesOf(body, "Key").map((key) => key.slice(prefix.length)));
      const [token] = valuesOf(body, "NextContinuationToken");
      page = token ? { "continuation-token": token } : undefined;
    }
    return keys.sort();
  }

  return {
    list,

    async put(key, content) {
      const parts = splitIntoParts(content, PART_BYTES);
      const body: Buffer = (await parts.next()).value;
      try {
        await (body.length < PART_BYTES ? send({ method: "PUT", key, body }) : putInParts(key, body, parts));
      } finally {
        await parts.return(undefined);
      }
    },

    async read(key, offset, maxBytes) {
      const range = `bytes=${offset}-${offset + Math.max(1, maxBytes) - 1}`;
      const { status, headers, body } = await send({ method: "GET", key, headers: { range }, expected: [404, 416] });
      if (status === 404) return undefined;
      if (status === 200) return { bytes: body.subarray(offset, offset + maxBytes), size: body.length };
      if (status === 206)
        return { bytes: body.subarray(0, maxBytes), size: Number(headers.get("content-range")?.split("/")[1]) };
      const whole = await send({ method: "HEAD", key });
      return { bytes: Buffer.alloc(0), size: Number(whole.headers.get("content-length")) };
    },

    async remove(folder) {
      for (const keys = await list(folder); keys.length > 0; ) {
        await Promise.all(keys.splice(0, PARALLEL_DELETES).map((key) => send({ method: "DELETE", key })));
      }
    },
  };
}

function senderOf(bucket: string, prefix: string, environment: Environment) {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = environment;
  const region = environment.AWS_REGION || environment.AWS_DEFAULT_REGION || "us-east-1";
  const endpoint = environment.AWS_ENDPOINT_URL_S3 || environment.AWS_ENDPOINT_URL;
  if (!accessKeyId || !secretAccessKey) {
    throw new HoldfastError("invalid_config", "HOLDFAST_BLOB_URL needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
  }
  if (endpoint && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint))) {
    throw new HoldfastError("invalid_config", "AWS_ENDPOINT_URL is not an http or https address; correct it.");
  }
  const base = endpoint ? `${endpoint.replace(/\/+$/, "")}/${bucket}` : `https://${bucket}.s3.${region}.amazonaws.com`;
  const sessionToken = environment.AWS_SESSION_TOKEN || undefined;
  const client = new AwsClient({ accessKeyId, secretAccessKey, sessionToken, region, service: "s3" });

  return async ({ key, query, expected = [], ...init }: S3Request) => {
    const address = `${base}/${key === undefined ? "" : prefix + key}?${new URLSearchParams(query)}`;
    for (let attempt = 0; ; attempt++) {
      let fault: string;
      let mayPass = true;
      try {
        const signed = await client.sign(address, init as RequestInit);
        const response = await fetch(signed, {
          redirect: "manual",
          signal: AbortSignal.timeout(LIMITS.store.bucketRequestMs),
        });
        const { ok, status, headers } = response;
        const body = Buffer.from(await response.arrayBuffer());
        // S3 can refuse to join the parts of an upload after it has said 200.
        const [code] = ok && init.method !== "POST" ? [] : valuesOf(body, "Code");
        if ((ok && !code) || (expected.includes(status) && code !== "NoSuchBucket")) return { status, headers, body };
        fault = code ?? `status ${status}`;
        mayPass = ok || status >= 500 || status === 429 || status === 408;
      } catch (error) {
        fault = messageOf(error instanceof Error ? (error.cause ?? error) : error);
      }
      const delayMs = mayPass ? RETRY_DELAYS_MS[attempt] : undefined;
      if (delayMs === undefined) {
        // Whatever the cause, it is the operator's to mend, and no reason to fail an execution.
        const message = `The bucket ${bucket} could not be used (${fault}); check HOLDFAST_BLOB_URL and the AWS_* variables.`;
        throw new HoldfastError("store_busy", message);
      }
      await sleep(delayMs);
    }
  };
}
