import { loadClientConnectConfig } from "@temporalio/envconfig";
import type { Environment } from "../domain/environment.js";
import { errorMessage, HoldfastError } from "../domain/errors.js";
import type { RunnerConfig } from "./runner-config.js";

type ConnectionOptions = ReturnType<typeof loadClientConnectConfig>["connectionOptions"];

export interface TemporalTarget {
  connection: Pick<ConnectionOptions, "tls" | "apiKey" | "metadata"> & { address: string };
  namespace: string;
}

/** Reads Temporal's standard variables. Its profile file counts only when a variable names it or one of its profiles. */
export function resolveTemporalTarget(config: RunnerConfig, environment: Environment): TemporalTarget {
  const variables = Object.entries(environment).flatMap(([name, value]) => (value ? [[name, value]] : []));
  try {
    const { connectionOptions, namespace } = loadClientConnectConfig({
      overrideEnvVars: Object.fromEntries(variables),
      disableFile: !environment.TEMPORAL_CONFIG_FILE && !environment.TEMPORAL_PROFILE,
    });
    const { address = config.temporalAddress, tls, apiKey, metadata } = connectionOptions;
    return { connection: { address, tls, apiKey, metadata }, namespace: namespace ?? config.temporalNamespace };
  } catch (error) {
    throw new HoldfastError("invalid_config", `Check the TEMPORAL_* variables: ${errorMessage(error)}`, {
      cause: error,
    });
  }
}

export function temporalUnreachable(address: string, cause: unknown): HoldfastError {
  const message = `Temporal does not answer at ${address}; start it, correct TEMPORAL_ADDRESS, or unset that and run \`holdfast up\`.`;
  return new HoldfastError("temporal_unreachable", message, { cause });
}
