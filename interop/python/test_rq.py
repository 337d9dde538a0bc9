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

    def test_a_failing_job_is_retried_and_then_set_aside(self) -> None:
        job = self.queue.enqueue(operator.truediv, 1, 0, retry=Retry(max=2))
        self.work()
        self.assertEqual(Job.fetch(job.id, self.redis).retries_left, 0)
        self.assertEqual(self.queue.failed_job_registry.get_job_ids(), [job.id])
