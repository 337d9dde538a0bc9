"""Django's own Redis cache backend."""

from concurrent.futures import ThreadPoolExecutor
from unittest import TestCase

from django.conf import settings
from django.core.cache import cache

from server import URL, eventually

BACKEND = "django.core.cache.backends.redis.RedisCache"
settings.configure(CACHES={"default": {"BACKEND": BACKEND, "LOCATION": f"{URL}/1"}})


class Cache(TestCase):
    def setUp(self) -> None:
        cache.clear()

    def test_objects_come_back_until_they_are_deleted(self) -> None:
        pages = {f"page{number}": {"body": "x" * number * 1000} for number in range(50)}
        cache.set_many(pages, timeout=60)
        self.assertEqual(cache.get_many([*pages, "absent"]), pages)
        self.assertFalse(cache.add("page1", "other"))
        cache.delete_many(list(pages))
        self.assertEqual(cache.get_or_set("page1", "other"), "other")

    def test_an_entry_expires_unless_it_is_touched(self) -> None:
        cache.set("kept", 1, timeout=1)
        cache.set("brief", 2, timeout=1)
        self.assertTrue(cache.touch("kept", timeout=None))
        self.assertTrue(eventually(lambda: not cache.has_key("brief")))
        self.assertEqual(cache.get("kept"), 1)

    def test_no_increment_is_lost_between_threads(self) -> None:
        cache.set("views", 0)
        with ThreadPoolExecutor(8) as pool:
            counts = sorted(pool.map(lambda _: cache.incr("views"), range(400)))
        self.assertEqual(counts, list(range(1, 401)))
