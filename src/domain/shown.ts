import { z } from "zod";

export const actionSchema = z.enum(["approve", "skip", "reject", "approve_all"]);

export const exhibitSchema = z.object({
  title: z.string(),
  format: z.enum(["text", "diff"]),
  text: z.string(),
});
export type Exhibit = z.infer<typeof exhibitSchema>;
export type Action = z.infer<typeof actionSchema>;
