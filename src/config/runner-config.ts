import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { z } from "zod";
import { HoldfastError } from "../domain/errors.js";
import { parseOrRefuse } from "../domain/parse.js";

const text = z.string().min(1);
const milliseconds = z
  .int()
  .positive()
  .max(2 ** 31 - 1);

const runnerConfigSchema = z.strictObject({
  mode: z.enum(["local", "cloud"]).default("local"),
  taskQueue: text.default("holdfast"),
  temporalAddress: text.default("localhost:7233"),
  temporalNamespace: text.default("default"),
  home: text.optional(),
  databaseUrl: text.optional(),
  blobUrl: z
    .string()
    .regex(/^s3:\/\/[a-z0-9][a-z0-9.-]*(\/[\w-][\w.-]*)*\/?$/, "Expected s3://<bucket> or s3://<bucket>/<prefix>")
    .optional(),
  workspaceRootDir: text.optional(),
  checkpointerType: z.enum(["sqlite", "memory", "postgres"]).optional(),
  primaryModel: text.optional(),
  cursorApiKey: text.optional(),
  proxyEndpoint: z.url().optional(),
  mcpBridgeEndpoint: z.url().optional(),
  maxConcurrentActivities: z.int().positive().default(64),
  idleTimeoutSeconds: z.number().positive().optional(),
  cursorStreamStallTimeoutMs: milliseconds.default(180_000),
  agentResolveTimeoutMs: milliseconds.default(120_000),
  workspaceLockTimeoutMs: milliseconds.default(900_000),
  // Long enough for a busy event loop, short enough that a killed worker's run moves again within 15 s.
  heartbeatTimeoutMs: milliseconds.default(8_000),
  // Long enough for a restart, since a session that moves loses its ignored files and its commands.
  hostTimeoutMs: milliseconds.default(60_000),
});

/** Configuration as a caller writes it: every key is optional. */
export type RunnerConfigInput = z.input<typeof runnerConfigSchema>;

export type RunnerConfig = z.output<typeof runnerConfigSchema> & {
  home: string;
  databaseUrl: string;
  checkpointerType: "sqlite" | "memory" | "postgres";
  workspaceRootDir: string;
};

export const isPostgres = (databaseUrl: string): boolean => /^postgres(ql)?:\/\//i.test(databaseUrl);

/** Fills in the defaults. Resolving a resolved configuration changes nothing. */
export function resolveConfig(input: RunnerConfigInput = {}): RunnerConfig {
  const given = parseOrRefuse(runnerConfigSchema, input, "invalid_config", "The configuration is not valid");
  const home = resolve(given.home ?? join(homedir(), ".holdfast"));
  const { databaseUrl = `sqlite:${join(home, "holdfast.db")}` } = given;
  const { checkpointerType = isPostgres(databaseUrl) ? "postgres" : "sqlite" } = given;
  if (checkpointerType === "postgres" && !isPostgres(databaseUrl)) {
    const message =
      "The postgres checkpointer uses the store's database; set databaseUrl (HOLDFAST_DATABASE_URL) to Postgres.";
    throw new HoldfastError("invalid_config", message);
  }
  return {
    ...given,
    home,
    databaseUrl,
    checkpointerType,
    workspaceRootDir: resolve(given.workspaceRootDir ?? join(home, "workspaces")),
  };
}
