import { generateKeyPairSync } from "node:crypto";
import { describe, expect, test } from "vitest";
import { holdsPrivateKey, isCredentialFile, withoutCredentials } from "../../src/domain/credentials.js";

const words = (text: string): string[] => text.trim().split(/\s+/);

describe("by name", () => {
  test.each(
    words(`.env .ENV api/.env.local .env.production .env.bak .env~ prod.env .envrc .dev.vars id_rsa keys/id_ed25519_work
      tls/server.key server.key.old privkey.pem store.P12 .npmrc _netrc .git-credentials .pgpass .aws/credentials
      home/.ssh/deploy .kube/config .docker/config.json credentials.json config/secrets.yml terraform.tfstate.backup
      application_default_credentials.json service-account.json`),
  )("%s holds secrets", (path) => expect(isCredentialFile(path)).toBe(true));

  test.each(
    words(`.env.example .ENV.Sample .env.local.template example.env.dist .env.d.ts src/env.ts environment.yml id_rsa.pub
      .ssh/known_hosts .ssh/id_ed25519.pub public.key ca.pem cert.crt src/credentials.ts docs/secrets.md keyboard.json
      secrets.example.yaml package.json .env/lib/site.py .`),
  )("%s is ordinary", (path) => expect(isCredentialFile(path)).toBe(false));
});

describe("by content", () => {
  const { privateKey, publicKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const pem = privateKey.export({ type: "pkcs8", format: "pem" }).toString();
  const encrypted = privateKey.export({ type: "sec1", format: "pem", cipher: "aes-128-cbc", passphrase: "secret" });

  test.each([
    ["PEM", pem],
    ["PEM with CRLF, after other text", `notes\r\n${pem.replaceAll("\n", "\r\n")}`],
    ["PEM with headers", encrypted.toString()],
    ["JSON", JSON.stringify({ private_key: pem })],
    ["indented YAML", `key: |\n${pem.replace(/^/gm, "    ")}`],
  ])("a key in %s is found", (_form, text) => expect(holdsPrivateKey(Buffer.from(text))).toBe(true));

  test.each([
    ["a public key", publicKey.export({ type: "spki", format: "pem" }).toString()],
    ["code that names the header", 'if (text.startsWith("-----BEGIN PRIVATE KEY-----")) parse(text);'],
    ["a placeholder", "-----BEGIN RSA PRIVATE KEY-----\n...\n-----END RSA PRIVATE KEY-----"],
  ])("%s is no private key", (_form, text) => expect(holdsPrivateKey(Buffer.from(text))).toBe(false));
});

test.each([
  ["https://token@example.com/a.git", "https://example.com/a.git"],
  ["HTTP://me:p@ss@example.com/a@b", "HTTP://example.com/a@b"],
  ["https://example.com/@team/a?token=secret", "https://example.com/@team/a"],
  ["ssh://me:secret@example.com:22/~/a", "ssh://me@example.com:22/~/a"],
  ["ssh://me@example.com:22/~/a", "ssh://me@example.com:22/~/a"],
  ["git@example.com:a.git", "git@example.com:a.git"],
  ["/srv//a@b", "/srv//a@b"],
])("%s is shown, and keys its rules, as %s", (repo, shown) => {
  expect(withoutCredentials(repo)).toBe(shown);
});
