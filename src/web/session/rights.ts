import { createContext } from "preact";

/** Which of the transcript's buttons to show. */
export const RightsContext = createContext<{ mayFork: boolean; interruptibleId?: string }>({ mayFork: false });
