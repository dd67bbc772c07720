export { sessionWorkflow as "holdfast/session" } from "./session.js";
