import { z } from "zod";

export const attachmentSchema = z.strictObject({
  name: z.string().regex(/^(?!\.\.?$)[^/\\\0]{1,200}$/, "Use a file name without a directory"),
  media_type: z.string().min(1).max(200),
  base64: z.base64(),
});
export type Attachment = z.infer<typeof attachmentSchema>;
