import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { tempDir } from "./temp-dir.js";

/** The paths of a self-signed certificate for localhost, and of its key. */
export function makeCertificate() {
  const dir = tempDir();
  const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];
  const extensions = ["subjectAltName=DNS:localhost", "basicConstraints=critical,CA:FALSE"];
  const subject = ["-subj", "/CN=localhost", ...extensions.flatMap((extension) => ["-addext", extension])];
  const args = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...subject];
  execFileSync("openssl", args, { stdio: "ignore" });
  return { cert, key };
}
