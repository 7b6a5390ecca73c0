import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import {
  BatchWriteCommand,
  type BatchWriteCommandInput,
  DeleteCommand,
  DynamoDBDocumentClient,
  GetCommand,
  PutCommand,
  QueryCommand,
  UpdateCommand,
} from "@aws-sdk/lib-dynamodb";
import type * as z from "zod";
import { unless } from "../clients.ts";
import { fromItem, type Item, type Key } from "./items.ts";

const CONDITION_FAILED = "ConditionalCheckFailedException";
const LARGEST_BATCH = 25;

/** Names in an expression are written `#name`, since DynamoDB reserves many plain words. */
function placeholdersIn(expression: string, values: Item) {
  const entries = (pattern: RegExp, meaning: (name: string) => unknown) =>
    (expression.match(pattern) ?? []).map((placeholder) => [placeholder, meaning(placeholder.slice(1))]);
  return {
    ExpressionAttributeNames: Object.fromEntries(entries(/#\w+/g, (name) => name)),
    ExpressionAttributeValues: Object.fromEntries(entries(/:\w+/g, (name) => values[name])),
  };
}

const onlyIf = (ConditionExpression: string, values: Item) => ({
  ConditionExpression,
  ...placeholdersIn(ConditionExpression, values),
});

/** DynamoDB's calls, as the store makes them. */
export function tableCalls(client: DynamoDBClient, TableName: string) {
  const table = DynamoDBDocumentClient.from(client);

  async function get<Schema extends z.ZodType>(schema: Schema, Key: Key, options = {}) {
    const { Item } = await table.send(new GetCommand({ TableName, Key, ConsistentRead: true }), options);
    return Item && fromItem(schema, Item);
  }

  async function putIf(Item: Item, condition: string, values: Item, options = {}): Promise<boolean> {
    const command = new PutCommand({ TableName, Item, ...onlyIf(condition, values) });
    return (await unless(CONDITION_FAILED, table.send(command, options))) !== undefined;
  }

  async function put(Item: Item): Promise<void> {
    await table.send(new PutCommand({ TableName, Item }));
  }

  async function removeIfOwned(Key: Key, id: string): Promise<void> {
    const remove = new DeleteCommand({ TableName, Key, ...onlyIf("#id = :id", { id }) });
    await unless(CONDITION_FAILED, table.send(remove));
  }

  async function update(Key: Key, UpdateExpression: string, values: Item): Promise<void> {
    const placeholders = placeholdersIn(UpdateExpression, values);
    await table.send(new UpdateCommand({ TableName, Key, UpdateExpression, ...placeholders }));
  }

  /** A prefix picks one series of a cluster's history, which is read newest first. */
  async function query(pk: string, limit: number, from?: string, prefix = "") {
    const KeyConditionExpression = prefix ? "#pk = :pk AND begins_with(#sk, :prefix)" : "#pk = :pk";
    const { Items = [], LastEvaluatedKey } = await table.send(
      new QueryCommand({
        TableName,
        KeyConditionExpression,
        ...placeholdersIn(KeyConditionExpression, { pk, prefix }),
        ExclusiveStartKey: from ? { pk, sk: prefix + from } : undefined,
        ScanIndexForward: !prefix,
        ConsistentRead: true,
        // One more than asked for tells a full last page from one that has a next.
        Limit: limit + 1,
      }),
    );
    const items = Items.slice(0, limit);
    const more = Items.length > limit || LastEvaluatedKey !== undefined;
    return { items, next: more ? String(items.at(-1)?.sk).slice(prefix.length) : undefined };
  }

  async function removeAll(all: Key[]): Promise<void> {
    let removals: BatchWriteCommandInput["RequestItems"] = {
      [TableName]: all.map(({ pk, sk }) => ({ DeleteRequest: { Key: { pk, sk } } })),
    };
    while (removals?.[TableName]?.length)
      removals = (await table.send(new BatchWriteCommand({ RequestItems: removals }))).UnprocessedItems;
  }

  async function removeSeries(pk: string, prefix: string): Promise<void> {
    const { items, next } = await query(pk, LARGEST_BATCH, undefined, prefix);
    await removeAll(items as Key[]);
    if (next !== undefined) await removeSeries(pk, prefix);
  }

  async function list<Schema extends z.ZodType>(schema: Schema, ...range: Parameters<typeof query>) {
    const { items, next } = await query(...range);
    return { items: items.map((item) => fromItem(schema, item)), next };
  }

  return { get, list, put, putIf, update, removeIfOwned, removeAll, removeSeries };
}
