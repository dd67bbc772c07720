import { resolveHome as homeOf } from "../../../../config/addresses.js";
import { failureOf } from "../../../../domain/errors.js";
import { visibleLine } from "../../../../domain/visible.js";
import { checkSandbox } from "../../../../shell/sandbox/index.js";
import { EXIT } from "../../../exit-status.js";
import { print, printJson } from "../../../terminal/print.js";
import { style } from "../../../terminal/style.js";
import { boundaryOf, enclosureOf } from "./boundary.js";
import { fail, ok, runChecks, warn } from "./check.js";
import { checkDisk, checkHome, checkNode, checkProgram } from "./machine.js";
import { checkKeys, checkPolicy, checkSettingsFiles, checkStack, checkTemporal } from "./setup.js";

const COLOURS = { ok: style.green, warn: style.yellow, fail: style.red };

export async function doctor(options: { json?: boolean; model?: string | true }): Promise<void> {
  const environment = process.env;
  const home = homeOf(environment);
  const requested = options.model === true ? undefined : options.model;
  const sandbox = await checkSandbox(environment.PATH);
  const checks = await runChecks({
    node: checkNode,
    git: () => checkProgram("git", environment),
    bash: () => checkProgram("bash", environment),
    temporal: () => checkTemporal(environment),
    keys: () => checkKeys(home, environment, requested),
    home: () => checkHome(home),
    disk: () => checkDisk(home),
    settings: () => checkSettingsFiles(home, environment),
    policy: () => checkPolicy(home),
    stack: () => checkStack(home, environment),
    sandbox: () => (sandbox.available ? ok(sandbox.backend) : warn(`No run can be sandboxed: ${sandbox.reason}`)),
  });
  if (options.model) {
    const { checkModel } = await import("./model.js");
    const findings = await checkModel(home, environment, requested).catch((error: unknown) => ({
      model: fail(failureOf(error).message),
    }));
    checks.push(...Object.entries(findings).map(([name, finding]) => ({ name, ...finding })));
  }
  const boundary = boundaryOf({
    sandbox: sandbox.available ? sandbox.backend : undefined,
    enclosure: enclosureOf(environment),
    sqlite: !environment.HOLDFAST_DATABASE_URL?.startsWith("postgres"),
  });
  const healthy = checks.every(({ status }) => status !== "fail");
  if (!healthy) process.exitCode = EXIT.failed;
  if (options.json) return printJson({ ok: healthy, checks, boundary });

  for (const { name, status, detail } of checks) {
    print(`${COLOURS[status](status.padEnd(4))}  ${name.padEnd(8)}  ${visibleLine(detail)}`);
  }
  print(`\n${style.bold("On this machine")}`);
  for (const sentence of boundary) print(`- ${visibleLine(sentence)}`);
}
