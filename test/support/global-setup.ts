import { testEnvironments, trimProcesses } from "../../scripts/environments.ts";

export default async function setup({ provide }) {
  // No test may pick up the real AWS settings of whoever runs it.
  for (const name of Object.keys(process.env))
    if (/^(AWS|DASK_AUTOSCALER)_/.test(name)) delete process.env[name];
  trimProcesses();
  provide("pythons", await testEnvironments());
}
