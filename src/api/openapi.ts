import * as z from "zod";
import { policySchema } from "../policy/schema.ts";
import { objectRequestSchema } from "./environments.ts";
import { PARAMETERS } from "./parameters.ts";
import { problemSchema, titleOf } from "./problem.ts";
import { type ApiRoute, REPLIES, ROUTES } from "./routes.ts";
import { submissionSchema } from "./scripts.ts";

const uri = (schema: string) => `#/components/schemas/${schema}`;
const content = (type: string, schema: string) => ({ [type]: { schema: { $ref: uri(schema) } } });

const SECURITY_SCHEMES = {
  iam: { type: "apiKey", in: "header", name: "Authorization", description: "AWS SigV4, for execute-api." },
  localToken: { type: "http", scheme: "bearer", description: "Local mode's token." },
};

const BODIES = {
  policy: content("application/json", "Policy"),
  submission: content("application/json", "Submission"),
  object: content("application/json", "ObjectRequest"),
  patch: { "application/merge-patch+json": { schema: { type: "object" } } },
};

function operation({ id, path, summary, parameters = [], body, replies, problems }: ApiRoute) {
  const names = [...(path.includes("{name}") ? (["name"] as const) : []), ...parameters];
  const successes = Object.entries(replies).map(([status, [description, schema]]) => [
    status,
    {
      description,
      headers: schema === "Cluster" ? { ETag: { schema: { type: "string" } } } : undefined,
      content: schema && content("application/json", schema),
    },
  ]);
  const failures = [...problems, 503 as const].map((status) => [
    status,
    { description: titleOf(status), content: content("application/problem+json", "Problem") },
  ]);
  return {
    operationId: id,
    summary,
    parameters: names.map((name) => ({ name, ...PARAMETERS[name] })),
    requestBody: body && { required: true, content: BODIES[body] },
    responses: Object.fromEntries([...successes, ...failures]),
  };
}

export function openApiDocument() {
  const paths: Record<string, Record<string, unknown>> = {};
  for (const route of ROUTES) paths[route.path] = { ...paths[route.path], [route.method]: operation(route) };

  const registry = z.registry<{ id: string }>();
  const requests = { Policy: policySchema, ObjectRequest: objectRequestSchema, Submission: submissionSchema };
  for (const [id, schema] of Object.entries({ ...requests, ...REPLIES, Problem: problemSchema })) {
    registry.add(schema, { id });
  }
  const generated = z.toJSONSchema(registry, { io: "input", uri }).schemas;
  const schemas = Object.entries(generated).map(([name, { $schema, $id, ...schema }]) => [name, schema]);
  return {
    openapi: "3.1.0",
    info: { title: "dask-autoscaler", version: "1" },
    security: [{ iam: [] }, { localToken: [] }],
    paths,
    components: { schemas: Object.fromEntries(schemas), securitySchemes: SECURITY_SCHEMES },
  };
}
