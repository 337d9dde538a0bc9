"""The rate limiters of `limits`, which are Lua scripts."""

from concurrent.futures import ThreadPoolExecutor
from unittest import TestCase

from limits import parse
from limits.storage import RedisStorage
from limits.strategies import STRATEGIES, MovingWindowRateLimiter

from server import URL, eventually


class Limiters(TestCase):
    def test_each_strategy_admits_exactly_its_limit_between_threads(self) -> None:
        limit = parse("50/year")
        for name, strategy in STRATEGIES.items():
            with self.subTest(name), ThreadPoolExecutor(8) as pool:
                limiter = strategy(RedisStorage(URL))
                hits = [pool.submit(limiter.hit, limit, name) for _ in range(200)]
                self.assertEqual(sum(hit.result() for hit in hits), 50)
                self.assertEqual(limiter.get_window_stats(limit, name).remaining, 0)
                limiter.clear(limit, name)
                self.assertTrue(limiter.hit(limit, name))

    def test_a_window_opens_again(self) -> None:
        limiter, limit = MovingWindowRateLimiter(RedisStorage(URL)), parse("2/second")
        self.assertEqual([limiter.hit(limit) for _ in range(3)], [True, True, False])
        self.assertTrue(eventually(lambda: limiter.hit(limit)))
