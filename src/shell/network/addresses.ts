import { BlockList, isIP } from "node:net";
import { networkInterfaces } from "node:os";
import { tryOrUndefined } from "../../os/files.js";

/**
 * This machine, local networks, and clouds' metadata services. The ranges for documentation and benchmarks are not
 * here: gateways and VPN clients answer with them for public names.
 */
const PRIVATE_IPV4 = [
  "0.0.0.0/8",
  "10.0.0.0/8",
  "100.64.0.0/10",
  "127.0.0.0/8",
  "168.63.129.16/32",
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.168.0.0/16",
  "224.0.0.0/3",
];

/** With the old ways of wrapping an IPv4 address: compatible, translated, local NAT64, Teredo and 6to4. */
const PRIVATE_IPV6 = [
  "::/96",
  "::ffff:0:0:0/96",
  "64:ff9b:1::/48",
  "2001::/32",
  "2002::/16",
  "fc00::/7",
  "fe80::/9",
  "ff00::/8",
];

const toNat64 = (range: string): string =>
  range.replace(/(.*)\/(\d+)/, (_, ip, bits) => `64:ff9b::${ip}/${96 + +bits}`);

export const stripBrackets = (host: string): string => host.replace(/^\[(.*)\]$/, "$1");

const toFamily = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");

/** Whether an address lies in one of these ranges. An IPv4 range covers its mapped IPv6 form too. */
export function createRangeCheck(ranges: readonly string[]): (address: string) => boolean {
  const list = new BlockList();
  for (const [network = "", bits] of ranges.map((range) => range.split("/"))) {
    const family = toFamily(network);
    tryOrUndefined(() => list.addSubnet(network, Number(bits ?? (family === "ipv6" ? 128 : 32)), family));
  }
  return (address) => list.check(address, toFamily(address));
}

const isInPrivateRange = createRangeCheck([...PRIVATE_IPV4, ...PRIVATE_IPV4.map(toNat64), ...PRIVATE_IPV6]);
const isInLoopbackRange = createRangeCheck(["127.0.0.0/8", "::1"]);

/** True also of this machine's public addresses, and of text that is no address. */
export function isPrivateAddress(address: string): boolean {
  const own = Object.values(networkInterfaces()).flatMap((list = []) => list.map((each) => each.address));
  return !isIP(address) || address.includes("%") || isInPrivateRange(address) || createRangeCheck(own)(address);
}

export const isLoopbackHost = (host: string): boolean => host === "localhost" || isInLoopbackRange(stripBrackets(host));
