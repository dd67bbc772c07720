import { randomInt } from "node:crypto";
import { EXIT, stopSignal } from "../exit.js";
import type { JsonOptions } from "../options.js";
import { note, print, printJson, printTable } from "../terminal/print.js";
import { type DrillReport, runDrill } from "./drill.js";
import { FAULT_KINDS } from "./faults.js";
import { VIOLATION_KINDS, type Violation } from "./verdict.js";

const CHECKS: Record<Violation["kind"], string> = {
  unapproved: "nothing ran unapproved",
  repeated: "nothing ran twice",
  lost: "no command or result was lost",
  stuck: "every run finished",
};

export async function drill(options: JsonOptions & { faults: number; seed?: number }): Promise<void> {
  const { faults, seed = randomInt(1_000_000), json } = options;
  const signal = stopSignal();
  note(`Drill with seed ${seed}: ${faults} faults on a stack of its own, with a scripted model.`);
  try {
    const report = await runDrill({
      seed,
      faults,
      environment: process.env,
      signal,
      onFault: ({ kind, target, services }, count) =>
        note(`${count}/${faults} ${kind} ${services.length > 1 ? target : services[0]?.name}`),
    });
    if (json) printJson(report);
    else await printReport(report);
    process.exitCode = report.violations.length === 0 && report.faults === faults ? EXIT.completed : EXIT.failed;
  } catch (error) {
    if (!signal.aborted) throw error;
    process.exitCode = EXIT.cancelled;
  }
}

async function printReport(report: DrillReport): Promise<void> {
  const { seed, faults, violations, executions, commands, inflicted, evidence, schema } = report;
  const kinds = FAULT_KINDS.filter((kind) => kind !== "lose" || inflicted.some((fault) => fault.kind === kind));
  const count = (target: string, kind: string): string =>
    String(inflicted.filter((fault) => fault.target === target && fault.kind === kind).length);
  const targets = [...new Set(inflicted.map(({ target }) => target))].sort();
  print();
  await printTable(
    ["TARGET", ...kinds.map((kind) => kind.toUpperCase())],
    targets.map((target) => [target, ...kinds.map((kind) => count(target, kind))]),
    "No fault could be inflicted.",
  );
  print();
  const checks = VIOLATION_KINDS.map((kind) => {
    const found = violations.filter((violation) => violation.kind === kind).length;
    return [CHECKS[kind], found === 0 ? "held" : `VIOLATED ${found} times`];
  });
  await printTable(["CHECK", "RESULT"], checks, "");
  for (const { kind, subject, detail } of violations) print(`${kind}: ${subject}: ${detail}`);
  print(
    `\nSeed ${seed}: ${faults} faults, ${executions} executions, ${commands} commands, ${violations.length} violations.`,
  );
  if (schema) print(`The logs and the witness are in ${evidence}, and the store is in the schema ${schema}.`);
  else if (evidence) print(`The logs, the store and the witness are in ${evidence}.`);
}
