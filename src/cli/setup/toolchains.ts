// Tells from a project's files how it is tested and built, and where its packages come from.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { parseHostPattern, type RegistryGroup } from "../../domain/hosts.js";
import { isJsonObject, type JsonObject } from "../../domain/json.js";
import { LIMITS } from "../../domain/limits.js";
import { readUpTo, tryOrUndefined, withOpenFile } from "../../os/files.js";
import { decodeText } from "../../os/text.js";

/** Commands and host groups are words of our own, so nothing that a repository says is granted unseen. */
interface Toolchain {
  commands: string[];
  hosts: RegistryGroup[];
}

interface ProjectFiles {
  has(...names: string[]): boolean;
  /** Empty for a file that is missing or cannot be read. */
  read(...names: string[]): string;
  names: string[];
}

const TASKS = ["test", "build", "lint", "typecheck", "check"];

function detectNode({ has, read }: ProjectFiles): Toolchain | undefined {
  if (!has("package.json")) return undefined;
  const manifest: unknown = tryOrUndefined(() => JSON.parse(read("package.json")));
  const { scripts, packageManager }: JsonObject = isJsonObject(manifest) ? manifest : {};
  const locks = {
    pnpm: ["pnpm-lock.yaml", "pnpm-workspace.yaml"],
    yarn: ["yarn.lock", ".yarnrc.yml"],
    bun: ["bun.lock", "bun.lockb"],
  };
  const declared = /^(npm|pnpm|yarn|bun)@/.exec(String(packageManager))?.[1];
  const manager = declared ?? Object.entries(locks).find(([, files]) => has(...files))?.[0] ?? "npm";
  // The test script that `npm init` writes only fails.
  const isDefined = (task: string): boolean =>
    isJsonObject(scripts) && typeof scripts[task] === "string" && !scripts[task].includes("no test specified");
  // `bun test` and `bun build` are bun's own, and npm has a short form only for `test`.
  const isShort = (task: string): boolean => manager !== "bun" && (manager !== "npm" || task === "test");
  const commands = TASKS.filter(isDefined).map((task) => `${manager} ${isShort(task) ? "" : "run "}${task}`);
  return { commands, hosts: ["npm"] };
}

function detectPython({ has, read, names }: ProjectFiles): Toolchain | undefined {
  const requirements = names.filter((name) => /^requirements.*\.txt$/.test(name));
  const manifests = ["pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "Pipfile", ...requirements];
  if (!has(...manifests)) return undefined;
  const text = read(...manifests);
  const runners = { uv: "uv.lock", poetry: "poetry.lock", pdm: "pdm.lock", pipenv: "Pipfile" };
  const runner = Object.entries(runners).find(([name, file]) => has(file) || text.includes(`[tool.${name}]`))?.[0];
  const run = (tool: string): string[] => (runner ? [`${runner} run ${tool}`] : [tool, `python3 -m ${tool}`]);
  const usesPytest = /\bpytest\b/.test(text) || has("pytest.ini", "conftest.py", "tests/conftest.py");
  const python = runner ? `${runner} run python` : "python3";
  const otherTests = has("manage.py") ? [`${python} manage.py test`] : [...run("pytest"), `${python} -m unittest`];
  const checks = ["ruff", "mypy"].filter((tool) => new RegExp(`\\b${tool}\\b`).test(text));
  return { commands: [...(usesPytest ? run("pytest") : otherTests), ...checks.flatMap(run)], hosts: ["pypi"] };
}

function detectMake({ read }: ProjectFiles): Toolchain {
  const text = read("GNUmakefile", "makefile", "Makefile");
  const targets = [...text.matchAll(/^(\w[\w .-]*):(?!:?=)/gm)].flatMap(([, names = ""]) => names.split(" "));
  return { commands: [...TASKS, "all"].flatMap((task) => (targets.includes(task) ? `make ${task}` : [])), hosts: [] };
}

/** For a tool whose commands are the same in every project. A project's own wrapper script comes first. */
const byManifest =
  (manifest: RegExp, program: string, tasks: string[], hosts: RegistryGroup[], wrapper = "") =>
  ({ names }: ProjectFiles): Toolchain | undefined => {
    if (!names.some((name) => manifest.test(name))) return undefined;
    return { commands: tasks.map((task) => `${names.includes(wrapper) ? `./${wrapper}` : program} ${task}`), hosts };
  };

const DETECTORS = [
  detectNode,
  detectPython,
  byManifest(/^Cargo\.toml$/, "cargo", ["test", "build", "check", "clippy"], ["cargo"]),
  byManifest(/^go\.(?:mod|work)$/, "go", ["test", "build", "vet"], ["go"]),
  byManifest(/^pom\.xml$/, "mvn", ["test", "compile", "package"], ["maven"], "mvnw"),
  byManifest(/^(?:build|settings)\.gradle(?:\.kts)?$/, "gradle", ["test", "build"], ["maven"], "gradlew"),
  byManifest(/^Gemfile$/, "bundle exec", ["rake test", "rspec"], ["rubygems"]),
  byManifest(/\.(?:slnx?|[cf]sproj)$/, "dotnet", ["test", "build"], ["nuget"]),
  byManifest(/^composer\.json$/, "composer", ["test"], ["composer"]),
  byManifest(/^CMakeLists\.txt$/, "cmake", ["--build"], []),
  detectMake,
];

/** The files in which a project names a registry of its own, and the setting that does. */
const OWN_REGISTRIES: [file: RegExp, setting: RegExp][] = [
  [/^\.(?:npmrc|yarnrc(?:\.yml)?)$/, /^[^#;\n]{0,200}registry(?:Server)?\b["'\s:=]+(https?:[^\s"']+)/gim],
  [/^requirements.*\.txt$/, /^(?:-i|--(?:extra-)?index-url)[ =]+(https?:\S+)/gm],
  [
    /^(?:pyproject\.toml|Pipfile)$/,
    /^\[\[(?:tool\.\w+\.)?(?:source|index)\]\][^[]{0,500}?\burl *= *["'](https?:[^"']+)/gm,
  ],
];

/** `ownHosts` are the repository's words, so a person has to see them. */
export function detectToolchains(root: string): Toolchain & { ownHosts: string[] } {
  const readOne = (name: string): string =>
    tryOrUndefined(() =>
      withOpenFile(join(root, name), 0, (fd, stats) =>
        stats.isFile() ? decodeText(readUpTo(fd, LIMITS.agents.fileBytes)) : "",
      ),
    ) ?? "";
  const files: ProjectFiles = {
    names: readdirSync(root),
    has: (...names) => names.some((name) => existsSync(join(root, name))),
    read: (...names) => names.map(readOne).join("\n"),
  };
  const found = DETECTORS.flatMap((detect) => detect(files) ?? []);
  const addresses = OWN_REGISTRIES.flatMap(([file, setting]) => [
    ...files.read(...files.names.filter((name) => file.test(name))).matchAll(setting),
  ]);
  const ownHosts = addresses.flatMap(([, url = ""]) => (URL.canParse(url) ? new URL(url).host : []));
  return {
    commands: found.flatMap(({ commands }) => commands),
    hosts: [...new Set(found.flatMap(({ hosts }) => hosts))],
    ownHosts: [...new Set(ownHosts)].filter((host) => parseHostPattern(host)?.isWildcard === false),
  };
}
