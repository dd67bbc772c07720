import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../../src/config/dist.js";
import { CURSOR_SDK } from "../../../src/harness/declaration.js";
import { startProcess, tempDir } from "../../support/index.js";
import { installCached } from "../../support/packages.js";

const CHECK = `
import * as real from "@cursor/sdk";
import type { CursorSdk, Known } from ${JSON.stringify(packagePath("src/harness/cursor/sdk.js"))};

export const sdk: CursorSdk<ReturnType<typeof real.emptyFs>, real.JsonlLocalAgentStore> = real;

type ToolCall = Extract<real.InteractionUpdate, { type: "tool-call-completed" }>["toolCall"];
type Real = real.SDKMessage | real.InteractionUpdate | ToolCall;
export const everyKindExists = (type: Known["type"]): Real["type"] => type;
export const everyKindHasOurFields = (value: Extract<Real, { type: Known["type"] }>): Known => value;
`;

test("the real SDK fits the types that we keep of it", { timeout: 300_000 }, async () => {
  const modules = await installCached([`${CURSOR_SDK.name}@${CURSOR_SDK.version}`]);
  const compilerOptions = { noEmit: true, rootDir: "/", typeRoots: [packagePath("node_modules/@types")] };
  const config = { extends: packagePath("tsconfig.json"), compilerOptions, include: ["check.mts"] };
  const project = tempDir({ "check.mts": CHECK, "tsconfig.json": JSON.stringify(config) });
  symlinkSync(modules, join(project, "node_modules"));

  const { code, stdout } = await startProcess(packagePath("node_modules/.bin/tsc"), [], { cwd: project }).finished;
  expect({ code, stdout }).toEqual({ code: 0, stdout: "" });
});
