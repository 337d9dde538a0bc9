"""The server under test, which `cargo xtask interop` has started."""

import os
import time
from collections.abc import Callable

URL = f"redis://127.0.0.1:{os.environ['EBB_PORT']}"


def eventually(condition: Callable[[], object]) -> bool:
    """Whether the condition comes true within five seconds."""
    deadline = time.monotonic() + 5
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
