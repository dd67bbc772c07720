import { homeOf } from "../../../../config/addresses.js";
import { visibleLine } from "../../../../domain/visible.js";
import { checkSandbox } from "../../../../shell/sandbox/index.js";
import { EXIT } from "../../../exit-status.js";
import { print, printJson } from "../../../terminal/print.js";
import { style } from "../../../terminal/style.js";
import { boundaryOf, enclosureOf } from "./boundary.js";
import { ok, runChecks, warn } from "./check.js";
import { checkDisk, checkHome, checkNode, checkProgram } from "./machine.js";
import { checkKeys, checkPolicy, checkSettingsFiles, checkStack, checkTemporal } from "./setup.js";

const COLOURS = { ok: style.green, warn: style.yellow, fail: style.red };

export async function doctor(options: { json?: boolean }): Promise<void> {
  const environment = process.env;
  const home = homeOf(environment);
  const sandbox = await checkSandbox(environment.PATH);
  const checks = await runChecks({
    node: checkNode,
    git: () => checkProgram("git", environment),
    bash: () => checkProgram("bash", environment),
    temporal: () => checkTemporal(environment),
    keys: () => checkKeys(environment),
    home: () => checkHome(home),
    disk: () => checkDisk(home),
    settings: () => checkSettingsFiles(home, environment),
    policy: () => checkPolicy(home),
    stack: () => checkStack(home, environment),
    sandbox: () => (sandbox.available ? ok(sandbox.backend) : warn(`No run can be sandboxed: ${sandbox.reason}`)),
  });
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
