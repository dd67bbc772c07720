import { expect, test } from "vitest";
import { detectToolchains } from "../../../src/cli/setup/toolchains.js";
import { tempDir } from "../../support/temp-dir.js";

const manifest = (more = {}) => JSON.stringify({ scripts: { test: "x", build: "y", deploy: "z" }, ...more });

test.each([
  [{ "package.json": `\ufeff${manifest()}` }, ["npm test", "npm run build"], ["npm"]],
  [{ "package.json": manifest(), "pnpm-lock.yaml": "" }, ["pnpm test", "pnpm build"], ["npm"]],
  [{ "package.json": manifest({ packageManager: "yarn@4.1.0" }) }, ["yarn test", "yarn build"], ["npm"]],
  [{ "package.json": manifest(), "bun.lock": "" }, ["bun run test", "bun run build"], ["npm"]],
  [{ "package.json": '{"scripts": {"test": "echo no test specified"}}' }, [], ["npm"]],
  [{ "package.json": "{ broken" }, [], ["npm"]],
  [{ "requirements-dev.txt": "pytest==8\r\n" }, ["pytest", "python3 -m pytest"], ["pypi"]],
  [{ "pyproject.toml": "[tool.pytest]\n[tool.ruff]", "uv.lock": "" }, ["uv run pytest", "uv run ruff"], ["pypi"]],
  [{ "Cargo.toml": "" }, ["cargo test", "cargo build", "cargo check", "cargo clippy"], ["cargo"]],
  [
    { "go.mod": "", Makefile: "test := 1\nall lint: x\r\n" },
    ["go test", "go build", "go vet", "make lint", "make all"],
    ["go"],
  ],
  [{ "pom.xml": "" }, ["mvn test", "mvn compile", "mvn package"], ["maven"]],
  [{ "build.gradle.kts": "", gradlew: "" }, ["./gradlew test", "./gradlew build"], ["maven"]],
  [{ "README.md": "" }, [], []],
])("a project of %j is built with %j", (files, commands, hosts) => {
  expect(detectToolchains(tempDir(files))).toEqual({ commands, hosts, ownHosts: [] });
});

test("a project's own registries are named by their hosts alone", () => {
  const root = tempDir({
    ".npmrc": "# registry=https://old.example\n@corp:registry=https://user:secret@npm.example:8443/path\r\n",
    "requirements.txt": "--extra-index-url https://pip.example/simple\n-i https://*.example/\n",
    "pyproject.toml":
      '[project.urls]\nurl = "https://home.example"\n[[tool.uv.index]]\nurl = "https://uv.example/simple"',
  });
  expect(detectToolchains(root).ownHosts).toEqual(["npm.example:8443", "pip.example", "uv.example"]);
});
