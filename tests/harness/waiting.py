import time


def until(condition, timeout_s=20, what=None, interval_s=0.03):
    """Answers the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {timeout_s} s: {what() if callable(what) else what or condition}")
        time.sleep(interval_s)
    return value
