import { SECOND } from "../policy/units.ts";

/** The SDK waits for ever by default. These keep a call, retries included, inside the lease's duration. */
export const timeouts = (requestMs = 5 * SECOND, maxAttempts = 3) => ({
  maxAttempts,
  requestHandler: { connectionTimeout: 2 * SECOND, requestTimeout: requestMs, throwOnRequestTimeout: true },
});

/** For the reconcile function in a dual-stack network. IPv4 leads nowhere there, and Node would try both. */
export const overIpv6 = (requestMs?: number, maxAttempts?: number) => {
  const { requestHandler, ...rest } = timeouts(requestMs, maxAttempts);
  return {
    ...rest,
    useDualstackEndpoint: true,
    requestHandler: { ...requestHandler, httpsAgent: { family: 6 } },
  };
};

/** Absent where the service never answered. */
export const statusOf = (error: unknown): number | undefined =>
  (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;

export const errorName = (error: unknown): string => (error instanceof Error ? error.name : "");

/** Runs a call, and gives undefined where it fails with the named error. */
export async function unless<Result>(name: string, call: Promise<Result>): Promise<Result | undefined> {
  try {
    return await call;
  } catch (error) {
    if (errorName(error) === name) return undefined;
    throw error;
  }
}

export function chunks<Item>(items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) =>
    items.slice(at * size, (at + 1) * size),
  );
}

/** The items of all of a paginator's pages. */
export async function allOf<Page, Item>(
  pages: AsyncIterable<Page>,
  itemsOf: (page: Page) => Item[] | undefined,
) {
  const items: Item[] = [];
  for await (const page of pages) items.push(...(itemsOf(page) ?? []));
  return items;
}
