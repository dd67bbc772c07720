import { existsSync, readFileSync } from "node:fs";
import { resolveHome } from "../../config/home.js";
import { loadOperatorFile } from "../../config/operator-file.js";
import type { Environment } from "../../domain/environment.js";
import { visibleLine } from "../../domain/visible.js";
import { checkSandbox } from "../../shell/sandbox/sandbox.js";
import { EXIT } from "../exit.js";
import { describeUntrusted } from "../setup/default-agent.js";
import { loadProjectFile } from "../setup/project-file.js";
import { listProjectFiles } from "../setup/project-path.js";
import { print, printJson } from "../terminal/print.js";
import { style } from "../terminal/style.js";
import { checkChat } from "./chat-check.js";
import { type Finding, ok, runChecks, toFinding, warn } from "./checks.js";
import { checkSso } from "./sso-check.js";

const COLOURS = { ok: style.green, warn: style.yellow, fail: style.red };

interface BoundaryConditions {
  /** The sandbox that works here, if one does. */
  sandbox: string | undefined;
  /** What would stop every process in it at once, such as `a container`. */
  enclosure: string | undefined;
  sqlite: boolean;
}

export async function doctor(options: { json?: boolean; model?: string | true }): Promise<void> {
  const environment = process.env;
  const home = resolveHome(environment);
  const requested = options.model === true ? undefined : options.model;
  const sandbox = await checkSandbox(environment.PATH);
  const checks = await runChecks(home, environment, requested);
  const sandboxFinding = sandbox.available ? ok(sandbox.backend) : warn(`No run can be sandboxed: ${sandbox.reason}`);
  checks.push({ name: "sandbox", ...sandboxFinding });
  // The check of the settings reports a file that does not load.
  const operator = await loadOperatorFile(home).catch(() => ({}));
  for (const [name, check] of Object.entries({ chat: checkChat, sso: checkSso })) {
    const findings = await check(operator, environment).catch((error) => [toFinding(error)]);
    checks.push(...findings.map((finding) => ({ name, ...finding })));
  }
  for (const path of listProjectFiles(process.cwd()))
    checks.push({ name: "project", ...(await checkProjectFile(path).catch(toFinding)) });
  if (options.model) {
    const { checkModel } = await import("./model-check.js");
    const findings = await checkModel(home, environment, requested).catch((error) => ({ model: toFinding(error) }));
    checks.push(...Object.entries(findings).map(([name, finding]) => ({ name, ...finding })));
  }
  const boundary = describeBoundary({
    sandbox: sandbox.available ? sandbox.backend : undefined,
    enclosure: detectEnclosure(environment),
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

async function checkProjectFile(path: string): Promise<Finding> {
  const file = await loadProjectFile(path, process.cwd());
  return file.trust === "trusted" ? ok(`${path} is valid and trusted`) : warn(describeUntrusted(file));
}

/** What Holdfast does and does not protect against, in these circumstances. */
export function describeBoundary({ sandbox, enclosure, sqlite }: BoundaryConditions): string[] {
  return [
    "File tools stay inside the workspace, and commands get no key or token in their environment.",
    process.platform === "linux"
      ? "The control plane takes no decision or other change from a process that an agent started, whatever its token."
      : "On this system the control plane cannot tell a command's requests from yours.",
    sandbox
      ? `An approved command has your rights, and can read and change the home and its store, unless its agent sets \`sandbox: true\` (${sandbox} works here).`
      : "An approved command has your rights, and can read and change the home and its store: no sandbox works here.",
    enclosure
      ? `This is ${enclosure}: stopping it kills running commands too, and you are then asked about each, since its outcome is unknown.`
      : "Running commands outlive the worker and `holdfast down`. After a reboot you are asked about each, since its outcome is unknown.",
    sqlite && "The store is SQLite: a process frozen inside a write delays the others until it thaws or dies.",
  ].filter((sentence) => sentence !== false);
}

function detectEnclosure(environment: Environment): string | undefined {
  if (["/.dockerenv", "/run/.containerenv"].some(existsSync) || environment.KUBERNETES_SERVICE_HOST) {
    return "a container";
  }
  const groups = existsSync("/proc/self/cgroup") ? readFileSync("/proc/self/cgroup", "utf8") : "";
  const service = /\/([^/\n]+\.service)$/m.exec(groups)?.[1];
  return service && `the service ${service}`;
}
