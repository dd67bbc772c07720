import { HoldfastError, systemErrorCode } from "../../domain/errors.js";

/** Something that the model reads as the call's result, and can put right. */
export const toolError = (message: string): HoldfastError => new HoldfastError("invalid_arguments", message);

const SYSTEM_ERRORS: Record<string, string> = {
  ENOENT: "does not exist",
  ENOTDIR: "leads through something that is not a directory",
  EEXIST: "leads through something that is not a directory",
  EISDIR: "is a directory",
  ENOTEMPTY: "is a directory",
  EACCES: "cannot be used: permission denied",
  EPERM: "cannot be used: the operation is not permitted",
  EROFS: "is on a read-only file system",
  ELOOP: "leads through too many symbolic links",
  ENAMETOOLONG: "is too long a name",
  EILSEQ: "is not a name that this file system accepts",
  ENXIO: "is not a regular file",
  ETXTBSY: "is a program that is running",
  EBUSY: "is in use by the system",
};

/** For `catch`: puts what the system refused into words, naming the path as the model gave it. */
export const explainSystemError =
  (path: string) =>
  (error: unknown): never => {
    const reason = SYSTEM_ERRORS[systemErrorCode(error) ?? ""];
    throw reason ? toolError(`${path} ${reason}.`) : error;
  };
