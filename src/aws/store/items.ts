import { deflateRawSync, inflateRawSync } from "node:zlib";
import type * as z from "zod";
import { DAY, SECOND } from "../../policy/units.ts";
import { timeKey } from "../../shared/time-key.ts";

/** Raise it with any change that an earlier release would misread, and teach `bodyOf` the old form. */
export const FORMAT = 2;
/** Format 2 only adds fields, but a release that ignored them would take a scheduler's machine for a worker's. */
const READABLE_FORMATS: unknown[] = [1, FORMAT];
export const EVENT_RETENTION_MS = 30 * DAY;
export const SAMPLE_RETENTION_MS = DAY;

export type Item = Record<string, unknown>;
export interface Key {
  pk: string;
  sk: string;
}

export const CLUSTERS = "clusters";
export const ENDED = "ended";
export const EVENT_PREFIX = "event#";
export const SAMPLE_PREFIX = "sample#";
export const JOB_PREFIX = "job#";
export const USAGE = "usage";
export const DAY_PREFIX = "day#";
export const partitionOf = (clusterId: string): string => `cluster#${clusterId}`;

export const keys = {
  cluster: (name: string): Key => ({ pk: CLUSTERS, sk: name }),
  lease: (clusterId: string): Key => ({ pk: partitionOf(clusterId), sk: "lease" }),
  script: (clusterId: string): Key => ({ pk: partitionOf(clusterId), sk: "script" }),
  endedInList: (key: string): Key => ({ pk: ENDED, sk: `${ENDED}#${key}` }),
  ended: (name: string, id?: string): Key => ({ pk: `${ENDED}#${name}`, sk: id ? `id#${id}` : "latest" }),
  signals: (clusterId: string): Key => ({ pk: partitionOf(clusterId), sk: "signals" }),
  event: (clusterId: string, key: string): Key => ({ pk: partitionOf(clusterId), sk: EVENT_PREFIX + key }),
  sample: (clusterId: string, at: number): Key => ({
    pk: partitionOf(clusterId),
    sk: SAMPLE_PREFIX + timeKey(at),
  }),
  job: (clusterId: string, key: string): Key => ({ pk: partitionOf(clusterId), sk: JOB_PREFIX + key }),
  day: (key: string): Key => ({ pk: USAGE, sk: DAY_PREFIX + key }),
  note: (topic: string, key: string): Key => ({ pk: `note#${topic}`, sk: key }),
  workload: (name: string): Key => ({ pk: `workload#${name}`, sk: "learned" }),
  claim: (key: string): Key => ({ pk: `claim#${key}`, sk: "claim" }),
};

/** The table's time-to-live attribute, in epoch seconds. */
export const expiring = (at: number) => ({ ttl: Math.floor(at / SECOND) });

export class FormatError extends Error {
  override name = "FormatError";
}

/** An item is its key, its format, the attributes that conditions test, and the whole record as JSON. */
export const toItem = (key: Key, record: object, attributes: Item = {}): Item => ({
  ...key,
  format: FORMAT,
  ...attributes,
  body: JSON.stringify(record),
});

/** For large items that are written often, since writes are billed by size. */
export function toDeflatedItem(key: Key, record: object, attributes: Item): Item {
  return { ...toItem(key, {}, attributes), body: deflateRawSync(JSON.stringify(record)) };
}

function bodyOf(item: Item): unknown {
  if (!READABLE_FORMATS.includes(item.format)) {
    throw new FormatError(
      `item ${item.pk} ${item.sk} has format ${item.format}, and this release reads formats up to ${FORMAT}; upgrade dask-autoscaler`,
    );
  }
  if (item.body instanceof Uint8Array) return JSON.parse(inflateRawSync(item.body).toString());
  return typeof item.body === "string" ? JSON.parse(item.body) : item;
}

export const fromItem = <Schema extends z.ZodType>(schema: Schema, item: Item): z.output<Schema> =>
  schema.parse(bodyOf(item));
