import { failureOf } from "../../../../domain/errors.js";

/** `warn` is something that limits Holdfast; `fail` is something that stops it. */
export interface Finding {
  status: "ok" | "warn" | "fail";
  detail: string;
}

type Check = () => Finding | Promise<Finding>;

export const ok = (detail: string): Finding => ({ status: "ok", detail });
export const warn = (detail: string): Finding => ({ status: "warn", detail });
export const fail = (detail: string): Finding => ({ status: "fail", detail });

/** A check that throws has failed, and its error says why. */
export function runChecks(checks: Record<string, Check>): Promise<({ name: string } & Finding)[]> {
  return Promise.all(
    Object.entries(checks).map(async ([name, check]) => {
      try {
        return { name, ...(await check()) };
      } catch (error) {
        return { name, ...fail(failureOf(error).message) };
      }
    }),
  );
}
