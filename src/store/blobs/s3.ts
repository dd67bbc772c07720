import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { type CompletedPart, paginateListObjectsV2, S3, S3ServiceException } from "@aws-sdk/client-s3";
import type { Environment } from "../../domain/environment.js";
import { errorMessage, HoldfastError } from "../../domain/errors.js";
import { LIMITS } from "../../domain/limits.js";
import { type BlobSlice, type Blobs, splitIntoParts } from "./blobs.js";

const PART_BYTES = 8 * 1024 * 1024;
const MAX_ATTEMPTS = 5;
const PARALLEL_DELETES = 16;

/** `url` is `s3://bucket/prefix`. */
export function s3Blobs(url: string, environment: Environment): Blobs {
  const { hostname: Bucket, pathname } = new URL(url);
  const prefix = pathname.slice(1).replace(/(?<=[^/])$/, "/");
  const s3 = createClient(environment);
  const locate = (key: string) => ({ Bucket, Key: prefix + key });

  /** Whatever the cause, it is the operator's to mend, and no reason to fail an execution. */
  function unavailable(cause: unknown): never {
    const reason = cause instanceof S3ServiceException ? cause.name : errorMessage(cause);
    const message = `The bucket ${Bucket} could not be used (${reason}); check HOLDFAST_BLOB_URL and the AWS_* variables.`;
    throw new HoldfastError("store_busy", message, { cause });
  }

  async function putInParts(key: string, first: Buffer, rest: AsyncIterable<Buffer>): Promise<void> {
    const { UploadId } = await s3.createMultipartUpload(locate(key)).catch(unavailable);
    const upload = { ...locate(key), UploadId };
    const Parts: CompletedPart[] = [];
    const putPart = async (Body: Buffer): Promise<void> => {
      const PartNumber = Parts.length + 1;
      const { ETag } = await s3.uploadPart({ ...upload, PartNumber, Body }).catch(unavailable);
      Parts.push({ PartNumber, ETag });
    };
    try {
      await putPart(first);
      for await (const part of rest) if (part.length > 0) await putPart(part);
      await s3.completeMultipartUpload({ ...upload, MultipartUpload: { Parts } }).catch(unavailable);
    } catch (error) {
      await s3.abortMultipartUpload(upload).catch(() => {});
      throw error;
    }
  }

  async function read(key: string, offset: number, maxBytes: number): Promise<BlobSlice | undefined> {
    const Range = `bytes=${offset}-${offset + Math.max(1, maxBytes) - 1}`;
    try {
      const { Body, ContentRange } = await s3.getObject({ ...locate(key), Range });
      const body = Buffer.from((await Body?.transformToByteArray()) ?? []);
      // A server may ignore the range and send the whole object.
      if (!ContentRange) return { bytes: body.subarray(offset, offset + maxBytes), size: body.length };
      return { bytes: body.subarray(0, maxBytes), size: Number(ContentRange.split("/")[1]) };
    } catch (error) {
      if (!(error instanceof S3ServiceException)) throw error;
      const status = error.$metadata.httpStatusCode;
      if (status === 404 && error.name !== "NoSuchBucket") return undefined;
      if (status !== 416) throw error;
      // The offset is at or past the end.
      return { bytes: Buffer.alloc(0), size: (await s3.headObject(locate(key))).ContentLength ?? 0 };
    }
  }

  async function list(folder: string): Promise<string[]> {
    const keys: string[] = [];
    const pages = paginateListObjectsV2({ client: s3 }, { Bucket, Prefix: `${prefix}${folder}/` });
    for await (const { Contents = [] } of pages)
      keys.push(...Contents.flatMap(({ Key }) => Key?.slice(prefix.length) ?? []));
    return keys.sort();
  }

  return {
    list: (folder) => list(folder).catch(unavailable),
    read: (key, offset, maxBytes) => read(key, offset, maxBytes).catch(unavailable),

    async put(key, content) {
      const parts = splitIntoParts(content, PART_BYTES);
      const Body: Buffer = (await parts.next()).value;
      try {
        if (Body.length < PART_BYTES) await s3.putObject({ ...locate(key), Body }).catch(unavailable);
        else await putInParts(key, Body, parts);
      } finally {
        await parts.return(undefined);
      }
    },

    // One request for each key: a batch delete needs a checksum that some compatible servers refuse.
    async remove(folder) {
      for (const keys = await list(folder).catch(unavailable); keys.length > 0; ) {
        const deletions = keys.splice(0, PARALLEL_DELETES).map((key) => s3.deleteObject(locate(key)));
        await Promise.all(deletions).catch(unavailable);
      }
    },
  };
}

function createClient(environment: Environment): S3 {
  const endpoint = environment.AWS_ENDPOINT_URL_S3 || environment.AWS_ENDPOINT_URL || undefined;
  if (endpoint && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint))) {
    throw new HoldfastError("invalid_config", "AWS_ENDPOINT_URL is not an http or https address; correct it.");
  }
  const timeoutMs = LIMITS.store.bucketRequestMs;
  const s3 = new S3({
    endpoint,
    forcePathStyle: endpoint !== undefined,
    region: environment.AWS_REGION || environment.AWS_DEFAULT_REGION || "us-east-1",
    credentials: findKeys(environment),
    maxAttempts: MAX_ATTEMPTS,
    // The request's timeout ends when the headers arrive. The socket's covers a body that stalls.
    requestHandler: { requestTimeout: timeoutMs, throwOnRequestTimeout: true, socketTimeout: timeoutMs },
    // Some compatible servers refuse the checksums that the SDK adds by default.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  });
  // The SDK retries only what fails within its middleware, so each body is received there.
  s3.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const response = result.response as { body: Readable };
      response.body = Readable.from(await buffer(response.body));
      return result;
    },
    { step: "deserialize", priority: "low" },
  );
  return s3;
}

/** A worker takes its keys out of `process.env`, where the SDK would look. Without any, the SDK's own chain serves. */
function findKeys(environment: Environment) {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = environment;
  if (!accessKeyId && !secretAccessKey) return undefined;
  if (!accessKeyId || !secretAccessKey) {
    const message =
      "HOLDFAST_BLOB_URL needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY together; set both, or neither.";
    throw new HoldfastError("invalid_config", message);
  }
  return { accessKeyId, secretAccessKey, sessionToken: environment.AWS_SESSION_TOKEN || undefined };
}
