export { scheduleFired as "holdfast/schedule-fired" } from "./schedule-fired.js";
export { sessionWorkflow as "holdfast/session" } from "./session.js";
