/** An execution's network process. The supervisor runs it like a command, so it outlives the worker as they do. */
import { errorMessage } from "../../domain/errors.js";
import { handOverListener, LISTEN_FLAG } from "./namespaces.js";
import { serveNetwork } from "./serve.js";

const [first = "", host = "", port] = process.argv.slice(2);

// Not "node", so that `pkill node` spares it.
process.title = `holdfast-network ${first}`;
// Left alone, SIGUSR1 would open Node's debugger to every local user.
process.on("SIGUSR1", () => {});

try {
  if (first === LISTEN_FLAG) await handOverListener(host, Number(port));
  else await serveNetwork(first, process.env);
} catch (error) {
  process.stderr.write(errorMessage(error));
  process.exit(1);
}
