import { LIMITS } from "../../domain/limits.js";
import { useMutation } from "../api-hooks.js";

/** `useMutation` for a button that turns into its opposite. It stays busy long enough to outlast a second press. */
export function useSwitch(): ReturnType<typeof useMutation> {
  const mutation = useMutation();
  const settle = () => new Promise((resolve) => setTimeout(resolve, LIMITS.inbox.steadyMs));
  return { ...mutation, mutate: (work) => mutation.mutate(() => Promise.all([work(), settle()])) };
}
