import { HoldfastError } from "../domain/errors.js";

/** A result for the model, which can correct its call. */
export const fault = (message: string): HoldfastError => new HoldfastError("invalid_arguments", message);
