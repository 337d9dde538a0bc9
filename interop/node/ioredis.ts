import assert from "node:assert/strict";
import { once } from "node:events";
import { type TestContext, test } from "node:test";
import { Redis } from "ioredis";
import { address } from "./server.ts";

function connect(context: TestContext): Redis {
  const redis = new Redis({ ...address, enableAutoPipelining: true });
  context.after(() => redis.disconnect());
  return redis;
}

test("a scan finds every key that a pipeline wrote", async (context) => {
  const redis = connect(context);
  const keys = [...Array(2000).keys()].map((number) => `item:${number}`);
  await Promise.all(keys.map((key) => redis.set(key, key)));
  const pages: string[][] = await redis.scanStream({ match: "item:*" }).toArray();
  assert.deepEqual(new Set(pages.flat()), new Set(keys));
});

test("optimistic transactions lose no update", async (context) => {
  async function deposit(redis: Redis): Promise<void> {
    for (let done = 0; done < 25;) {
      await redis.watch("balance");
      const balance = Number(await redis.get("balance")) + 1;
      done += (await redis.multi().set("balance", balance).incr("deposits").exec()) ? 1 : 0;
    }
  }
  await Promise.all([1, 2, 3, 4].map(() => deposit(connect(context))));
  assert.deepEqual(await connect(context).mget("balance", "deposits"), ["100", "100"]);
});

test("a subscriber gets what is published", async (context) => {
  const subscriber = connect(context);
  await once(subscriber, "ready");
  await subscriber.psubscribe("room:*");
  const message = once(subscriber, "pmessage");
  assert.equal(await connect(context).publish("room:1", "hello"), 1);
  assert.deepEqual(await message, ["room:*", "room:1", "hello"]);
});

test("a blocked reader gets a later push", async (context) => {
  const popped = connect(context).blpop("inbox", 0);
  await connect(context).rpush("inbox", "letter");
  assert.deepEqual(await popped, ["inbox", "letter"]);
});
