import { useAccount } from "./account.js";
import { useQuery } from "./api-hooks.js";
import { ErrorMessage } from "./components/status.js";

const POLL_MS = 3000;

/** Says why work does not move, such as a full disk, for as long as that lasts. */
export function HealthBanner() {
  const { client } = useAccount();
  const { value, error } = useQuery(client.health, [], { everyMs: POLL_MS });
  // The bar already says when the control plane itself is away.
  const fault = error?.code === "unreachable" ? undefined : (error ?? value?.warnings?.[0]);
  return <ErrorMessage error={fault} />;
}
