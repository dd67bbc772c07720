import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

const readJson = (name: string) => JSON.parse(readFileSync(new URL(`../../${name}`, import.meta.url), "utf8"));

test("every install script is allowed or denied, so npm warns of none", () => {
  const scripted = Object.entries(readJson("package-lock.json").packages)
    .filter(([path, { hasInstallScript }]) => path && hasInstallScript)
    .map(([path]) => path.split("node_modules/").at(-1));
  expect(new Set(Object.keys(readJson("package.json").allowScripts))).toEqual(new Set(scripted));
});
