// Finds the control plane that a command should talk to, and starts the background stack where that is the one.
import { Agent, type IncomingMessage, request } from "node:http";
import { controlPlaneUrl, loadOwnerToken, resolveHome } from "../config/home.js";
import type { Environment } from "../domain/environment.js";
import { HoldfastError } from "../domain/errors.js";
import { isListening, isThisMachine, toCallableUrl, urlPort } from "../os/ports.js";
import { findRunningServers, findRunningStack, isServiceUp } from "./records.js";
import { ensureStack, type StartOptions } from "./stack.js";

interface Connection {
  url: string;
  token: string;
  /** `managed`: the background stack. `local`: a server that the user started on this machine. */
  kind: "managed" | "local" | "remote";
  /** Sends nothing while the home's server does not hold its port, which another program could have taken. */
  fetch: typeof fetch;
}

/** The control plane that the environment means. If that is the background stack, it is started when needed. */
export async function connect(environment: Environment, options: StartOptions = {}): Promise<Connection> {
  return (await findOtherServer(environment)) ?? startStack(environment, options);
}

/** The control plane that the environment means, unless that is the background stack. Starts nothing. */
export async function findOtherServer(environment: Environment): Promise<Connection | undefined> {
  const home = resolveHome(environment);
  const stack = findRunningStack(home);
  const byHand = findRunningServers(home).map((server) => server.url);
  if (!environment.HOLDFAST_URL) return !stack && byHand[0] ? connectionTo(byHand[0], "local", environment) : undefined;

  const wanted = controlPlaneUrl(environment);
  const held = byHand.find((url) => refersTo(wanted, url));
  if (held) return connectionTo(held, "local", environment);

  // The home's token goes only to the home's own servers. Any other takes the token that the user gave for it.
  const token = environment.HOLDFAST_TOKEN;
  const url = (toCallableUrl(wanted.href) + wanted.pathname).replace(/\/+$/, "");
  if (!isThisMachine(wanted)) {
    if (token) return { url, token, kind: "remote", fetch };
    throw new HoldfastError("unauthorized", `HOLDFAST_URL is ${url}; set HOLDFAST_TOKEN to a token of that server.`);
  }
  if (!(await isListening(new URL(url).hostname, urlPort(wanted)))) return undefined;
  // Read again after the probe: what answered may be a stack that another command has only just started.
  const latest = findRunningStack(home);
  if (latest && (!latest.started || refersTo(wanted, latest.url ?? ""))) return undefined;
  if (token) return { url, token, kind: "local", fetch };
  throw new HoldfastError(
    "port_in_use",
    `Port ${urlPort(wanted)} is in use, and not by this home's Holdfast; choose another HOLDFAST_URL, or set HOLDFAST_TOKEN if that server is the one you mean.`,
  );
}

/** Starts the home's background stack unless it is up, and resolves once it can take work. */
export async function startStack(environment: Environment, options: StartOptions = {}): Promise<Connection> {
  const { url = "" } = await ensureStack(resolveHome(environment), environment, options);
  if (environment.HOLDFAST_URL && !refersTo(controlPlaneUrl(environment), url)) {
    throw new HoldfastError(
      "invalid_config",
      `The stack of this home is running at ${url}, not at HOLDFAST_URL; unset that, or run \`holdfast down\` to move it.`,
    );
  }
  return connectionTo(url, "managed", environment);
}

export function connectionTo(url: string, kind: Connection["kind"], environment: Environment): Connection {
  const guarded: typeof fetch = async (input, init) => {
    const home = resolveHome(environment);
    // The background stack may have been started again, on another port.
    const current = (kind === "managed" && findRunningStack(home)?.url) || url;
    if (!holdsUrl(home, current)) throw new Error("its control plane has stopped");
    return loopbackFetch(String(input).replace(url, current), init);
  };
  return { url, token: loadOwnerToken(environment), kind, fetch: guarded };
}

/** Whether a control plane of this home holds the address at this moment. */
function holdsUrl(home: string, url: string): boolean {
  const stack = findRunningStack(home);
  return (
    (stack?.url === url && isServiceUp(stack.pieces.server)) || findRunningServers(home).some((it) => it.url === url)
  );
}

/** Whether `wanted`, which the user wrote, means the server that holds `held`. */
function refersTo(wanted: URL, held: string): boolean {
  const url = new URL(held);
  if (urlPort(url) !== urlPort(wanted)) return false;
  if (url.hostname === wanted.hostname) return true;
  return isThisMachine(url) && ["localhost", "0.0.0.0", "[::]"].includes(wanted.hostname);
}

// An idle connection is dropped long before the control plane would close it under a new request.
const agent = new Agent({ keepAlive: true, timeout: 4000 });

/** As much of `fetch` as the client uses, through no proxy. Node's own would add 95 ms to every command. */
const loopbackFetch: typeof fetch = async (url, { method, headers, body, signal } = {}) => {
  const options = { agent, method, headers: headers as Record<string, string>, signal: signal ?? undefined };
  const answer = await new Promise<IncomingMessage>((resolve, reject) => {
    request(String(url), options, resolve).on("error", reject).end(body);
  }).catch((cause: unknown) => {
    throw new TypeError("fetch failed", { cause });
  });
  const init = { status: answer.statusCode, headers: answer.headers as Record<string, string> };
  if (init.status !== 204) return new Response(answer, init);
  answer.resume();
  return new Response(null, init);
};
