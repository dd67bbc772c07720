import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import { HoldfastError } from "../domain/errors.js";

/** Encrypts named values for a row. They open only for the record that they were sealed for. */
export interface Vault {
  seal(values: Record<string, string>, recordId: string): string;
  open(sealed: string | null, recordId: string): Record<string, string>;
}

const FORMAT = "v1";
const CIPHER = "aes-256-gcm";
const CIPHER_OPTIONS = { authTagLength: 16 };

export function createVault(secretKey: string): Vault {
  const key = Buffer.from(hkdfSync("sha256", secretKey, "", "holdfast vault", 32));
  return {
    seal(values, recordId) {
      const nonce = randomBytes(12);
      const cipher = createCipheriv(CIPHER, key, nonce, CIPHER_OPTIONS).setAAD(Buffer.from(recordId));
      const body = Buffer.concat([cipher.update(JSON.stringify(values)), cipher.final()]);
      return [FORMAT, ...[nonce, cipher.getAuthTag(), body].map((part) => part.toString("base64url"))].join(".");
    },

    open(sealed, recordId) {
      if (sealed === null) return {};
      const part = (index: number): Buffer => Buffer.from(sealed.split(".")[index] ?? "", "base64url");
      try {
        const decipher = createDecipheriv(CIPHER, key, part(1), CIPHER_OPTIONS);
        decipher.setAAD(Buffer.from(recordId)).setAuthTag(part(2));
        return JSON.parse(Buffer.concat([decipher.update(part(3)), decipher.final()]).toString());
      } catch (error) {
        const message = `The secrets of ${recordId} were encrypted with another key; restore secret.key in the home, or give every process the same HOLDFAST_SECRET_KEY.`;
        throw new HoldfastError("invalid_config", message, { cause: error });
      }
    },
  };
}
