import * as z from "zod";

/** The id of the check that the reconcile function reaches AWS from its VPC. */
export const FUNCTION_ROUTE = "function-route";

export const checkSchema = z.object({
  id: z
    .string()
    .optional()
    .describe("A name that never changes, on the checks that programs act on: `function-route`."),
  name: z.string(),
  result: z
    .enum(["ok", "warning", "failed", "skipped"])
    .describe("`skipped` means that the check could not be made, and says nothing of what it would find."),
  detail: z.string(),
  cure: z.string().optional(),
});
export type Check = z.infer<typeof checkSchema>;

export const checkListSchema = z.object({ checks: z.array(checkSchema) });
export type CheckList = z.infer<typeof checkListSchema>;

export type Finding = Omit<Check, "id" | "name">;

export const ok = (detail: string): Finding => ({ result: "ok", detail });
export const warning = (detail: string, cure: string): Finding => ({ result: "warning", detail, cure });
export const failed = (detail: string, cure: string): Finding => ({ result: "failed", detail, cure });
export const skipped = (why: string, cure: string): Finding => ({
  result: "skipped",
  detail: `not checked: ${why}`,
  cure,
});
