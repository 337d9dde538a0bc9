"""redis-py's client-side cache and its lock."""

from unittest import TestCase

from redis import Redis
from redis.cache import CacheConfig

from server import URL, eventually


class ClientSideCache(TestCase):
    def setUp(self) -> None:
        self.writer = Redis.from_url(URL)
        self.reader = Redis.from_url(URL, protocol=3, cache_config=CacheConfig())

    def test_repeated_reads_do_not_reach_the_server(self) -> None:
        self.writer.set("motto", "steady")
        self.writer.config_resetstat()
        self.assertEqual({self.reader.get("motto") for _ in range(20)}, {b"steady"})
        self.assertEqual(self.writer.info("commandstats")["cmdstat_get"]["calls"], 1)

    def test_a_write_invalidates(self) -> None:
        self.writer.hset("user", "name", "old")
        self.assertEqual(self.reader.hget("user", "name"), b"old")
        self.writer.hset("user", "name", "new")
        self.assertTrue(eventually(lambda: self.reader.hget("user", "name") == b"new"))

    def test_expiry_invalidates(self) -> None:
        self.writer.set("token", "valid", px=700)
        self.assertEqual(self.reader.get("token"), b"valid")
        self.assertTrue(eventually(lambda: self.reader.get("token") is None))


class Lock(TestCase):
    def test_a_lock_has_one_holder_at_a_time(self) -> None:
        first, second = (Redis.from_url(URL).lock("door", timeout=60) for _ in range(2))
        with first:
            self.assertTrue(first.extend(60))
            self.assertFalse(second.acquire(blocking=False))
        self.assertTrue(second.acquire(blocking=False))
