import { resolve } from "node:path";
import type { StdioServerDefinition } from "../../domain/agent-definition.js";
import { HoldfastError } from "../../domain/errors.js";
import type { ToolScope } from "../tool.js";

const REFERENCE = /\$\{(?:(env|input):)?([\w.-]+)(?::-([^}]{0,4096}))?\}/g;

/** Reads references as Claude, Cursor and VS Code write them. None reaches the worker's own environment. */
export function resolveVariables(server: string, scope: ToolScope) {
  const granted = Object.entries(scope.secrets).filter(([name]) =>
    scope.agent.secrets?.[name]?.servers?.includes(server),
  );
  const environment = { ...scope.environment, ...Object.fromEntries(granted) };
  const values = new Map(
    Object.entries({ workspaceFolder: scope.workspaceDir, userHome: scope.environment.HOME, ...environment }),
  );

  const expand = (text: string): string =>
    text.replace(REFERENCE, (_reference, kind: string | undefined, given: string, fallback: string | undefined) => {
      const name = kind === "input" ? given.toUpperCase().replace(/\W/g, "_") : given;
      const value = values.get(name) ?? fallback;
      if (value !== undefined) return value;
      const grant = `grant it with "secrets: { ${name}: { servers: [${server}] } }"`;
      const remedy = Object.hasOwn(scope.secrets, name) ? grant : `set it on the agent's instance, and ${grant}`;
      throw new HoldfastError("missing_secret", `it needs ${name}; ${remedy}`);
    });

  const expandAll = (texts: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, expand(text)]));
  return { environment, expand, expandAll };
}

/** How a stdio server is started, with its references filled in. */
export interface ServerLaunch {
  argv: string[];
  cwd: string;
  env: Record<string, string>;
  /** The part of `env` that its definition sets. */
  ownEnv: Record<string, string>;
}

export function resolveLaunch(name: string, server: StdioServerDefinition, scope: ToolScope): ServerLaunch {
  const { environment, expand, expandAll } = resolveVariables(name, scope);
  const ownEnv = expandAll(server.env);
  return {
    argv: [server.command, ...(server.args ?? [])].map(expand),
    cwd: resolve(scope.workspaceDir, expand(server.cwd ?? ".")),
    env: { ...environment, ...ownEnv },
    ownEnv,
  };
}
