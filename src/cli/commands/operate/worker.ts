import { runAsPiece } from "../../../local/piece-process.js";
import { runWorker } from "../../../worker/main.js";

export const worker = (): Promise<void> =>
  runAsPiece((environment, onReady) => runWorker(environment, { onPolling: () => onReady() }), process.env);
