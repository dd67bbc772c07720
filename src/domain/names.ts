import { z } from "zod";

export const shortNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][\w-]{0,63}$/, "Use up to 64 letters, digits, dashes and underscores");

export const variableNameSchema = z.string().regex(/^[A-Za-z_]\w{0,127}$/, "Use an environment variable's name");
