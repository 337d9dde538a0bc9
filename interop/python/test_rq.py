"""RQ, with a real worker that forks for each job."""

import operator
from unittest import TestCase

from redis import Redis
from rq import Queue, Retry, Worker
from rq.job import Job

from server import URL


class PromptWorker(Worker):
    """Stops its listener before unsubscribing. In RQ's order, a quick reply costs a minute."""

    def unsubscribe(self) -> None:
        if self.pubsub_thread:
            self.pubsub_thread.stop(timeout=0)
        super().unsubscribe()  # type: ignore[no-untyped-call]


class Jobs(TestCase):
    def setUp(self) -> None:
        self.redis = Redis.from_url(URL)
        self.redis.flushdb()
        self.queue = Queue(connection=self.redis)

    def work(self) -> None:
        worker = PromptWorker([self.queue], connection=self.redis)
        worker.work(burst=True, logging_level="CRITICAL")

    def test_results_are_kept_and_a_dependent_job_waits(self) -> None:
        first = self.queue.enqueue(operator.add, 2, 3)
        second = self.queue.enqueue(operator.mul, 4, 5, depends_on=first)
        self.assertTrue(second.is_deferred)
        self.work()
        self.assertEqual([first.return_value(), second.return_value()], [5, 20])
        self.assertEqual(self.queue.finished_job_registry.count, 2)

    def test_no_job_or_lock_is_lost_while_a_cache_floods_the_server(self) -> None:
        self.redis.config_set("maxmemory-policy", "allkeys-adaptive", "maxmemory", "8mb")
        self.addCleanup(self.redis.config_set, "maxmemory", "0")
        for prefix in ["rq:", "lock:"]:
            self.redis.execute_command("KEYRULE", "SET", prefix, "PROTECT")  # type: ignore[no-untyped-call]
        lock = self.redis.lock("lock:report", timeout=600)
        self.assertTrue(lock.acquire())
        jobs = []
        for number in range(20):
            jobs.append(self.queue.enqueue(operator.neg, number))
            self.redis.mset({f"page:{number}:{page}": "x" * 4000 for page in range(500)})
        self.work()
        self.assertEqual([job.return_value() for job in jobs], [-number for number in range(20)])
        self.assertLess(len(self.redis.keys("page:*")), 2500)
        self.assertTrue(lock.owned())

    def test_a_failing_job_is_retried_and_then_set_aside(self) -> None:
        job = self.queue.enqueue(operator.truediv, 1, 0, retry=Retry(max=2))
        self.work()
        self.assertEqual(Job.fetch(job.id, self.redis).retries_left, 0)
        self.assertEqual(self.queue.failed_job_registry.get_job_ids(), [job.id])
