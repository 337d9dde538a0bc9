"""redis-py over TLS, with a client certificate."""

import os
from unittest import TestCase

import redis
from redis import Redis

FOLDER = os.environ["EBB_CERTIFICATES"]
URL = f"rediss://127.0.0.1:{os.environ['EBB_TLS_PORT']}?ssl_ca_certs={FOLDER}/ca.crt"
APP_URL = f"{URL}&ssl_certfile={FOLDER}/app.crt&ssl_keyfile={FOLDER}/app.key"


class Tls(TestCase):
    def test_the_certificate_names_the_user(self) -> None:
        self.assertEqual(Redis.from_url(APP_URL).acl_whoami(), "app")

    def test_a_client_without_one_is_refused(self) -> None:
        self.assertRaises(redis.ConnectionError, Redis.from_url(URL).ping)

    def test_a_large_value_comes_back_whole(self) -> None:
        client, value = Redis.from_url(APP_URL, protocol=3), os.urandom(20_000_000)
        client.set("large", value)
        self.assertTrue(client.get("large") == value)

    def test_a_password_switches_to_a_user_with_fewer_rights(self) -> None:
        Redis.from_url(APP_URL).acl_setuser(
            "reader", enabled=True, passwords=["+secret"], categories=["+@read"], keys=["*"]
        )
        reader = Redis.from_url(APP_URL, username="reader", password="secret")
        self.assertIsNone(reader.get("absent"))
        self.assertRaises(redis.exceptions.NoPermissionError, reader.set, "absent", 1)
