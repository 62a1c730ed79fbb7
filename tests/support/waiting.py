import time


def eventually(check, within=20, every=0.02):
    """Return the first true value of `check`."""
    deadline = time.monotonic() + within
    while not (value := check()):
        assert time.monotonic() < deadline, f"still {value!r} after {within} s"
        time.sleep(every)
    return value
