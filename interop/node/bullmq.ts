import assert from "node:assert/strict";
import { after, test } from "node:test";
import { FlowProducer, type Job, Queue, QueueEvents, Worker } from "bullmq";
import { address } from "./server.ts";

/** Adds its own number to those of its children. Its name may make it fail. */
async function sum(job: Job<number, number>): Promise<number> {
  if (job.name === "broken" || (job.name === "flaky" && job.attemptsMade === 0)) {
    throw new Error("out of order");
  }
  const children = Object.values(await job.getChildrenValues<number>());
  return children.reduce((total, value) => total + value, job.data);
}

const queueName = "sums";
const options = { connection: address };
const queue = new Queue<number, number>(queueName, options);
const events = new QueueEvents(queueName, { ...options, lastEventId: "0" });
const flows = new FlowProducer(options);
const workers = [1, 2].map(() => new Worker(queueName, sum, { ...options, concurrency: 4 }));

after(() => Promise.all([...workers, flows, events, queue].map((part) => part.close())));

test("two workers finish every job, whatever its priority", async () => {
  events.setMaxListeners(0);
  queue.setMaxListeners(0);
  const numbers = [...Array(100).keys()];
  const jobs = await queue.addBulk(
    numbers.map((data) => ({ name: "plain", data, opts: { priority: data % 3 } })),
  );
  assert.deepEqual(await Promise.all(jobs.map((job) => job.waitUntilFinished(events))), numbers);
  assert.equal(await queue.getCompletedCount(), numbers.length);
});

test("a delayed job is retried after a back-off", async () => {
  const start = Date.now();
  const job = await queue.add("flaky", 7, { delay: 200, attempts: 2, backoff: 200 });
  assert.equal(await job.waitUntilFinished(events), 7);
  assert.ok(Date.now() - start >= 400);
});

test("a failed job keeps its reason", async () => {
  const job = await queue.add("broken", 0);
  await assert.rejects(job.waitUntilFinished(events), /out of order/);
  assert.equal(await job.getState(), "failed");
});

test("a parent runs after its children", async () => {
  const children = [10, 20].map((data) => ({ name: "child", queueName, data }));
  const { job } = await flows.add({ name: "parent", queueName, data: 1, children });
  assert.equal(await job.waitUntilFinished(events), 31);
});
