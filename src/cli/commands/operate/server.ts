import { runAsPiece } from "../../../local/piece-process.js";
import { runServer } from "../../../server/main.js";

export const server = (): Promise<void> =>
  runAsPiece((environment, onListening) => runServer(environment, { onListening }), process.env);
