import * as z from "zod";

/** In base64 and with its policy, it fits one call of the API and one item of the table. */
export const LARGEST_SCRIPT_BYTES = 150_000;

const withoutNul = z.string().regex(/^[^\0]*$/, "cannot hold a NUL character, as no command's argument can");

/** A Python file to run on a cluster's scheduler. */
export const scriptSchema = z.strictObject({
  name: withoutNul
    .regex(/^(?!\.\.?$)[^/]{1,80}$/, "must be a file's name of up to 80 characters, without its folder")
    .describe("The file's name, such as `job.py`."),
  source: z
    .base64("must be the file's bytes in base64")
    .max(
      (LARGEST_SCRIPT_BYTES * 4) / 3,
      `is over ${LARGEST_SCRIPT_BYTES / 1000} kB; move its code to modules, which a sync takes along`,
    )
    .describe("The file's bytes, in base64."),
  args: z.array(withoutNul).default([]).describe("Its arguments. No shell reads them."),
});
export type Script = z.output<typeof scriptSchema>;
