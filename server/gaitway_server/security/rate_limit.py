"""Token bucket rate limiting."""

import time


class RateLimiter:
    """One token bucket per name, with a capacity of `burst_seconds` of calls and at least one."""

    def __init__(self, per_second: float, burst_seconds: float = 1) -> None:
        self._interval_seconds = 1 / per_second
        self._tolerance_seconds = max(burst_seconds - self._interval_seconds, 0)
        self._full_at: dict[str, float] = {}

    def acquire_token(self, name: str = "") -> float:
        """Take a token for `name` and return 0, or return the seconds until one is due."""
        now = time.monotonic()
        full_at = max(self._full_at.get(name, now), now)
        delay_seconds = max(full_at - now - self._tolerance_seconds, 0)
        if not delay_seconds:
            self._full_at[name] = full_at + self._interval_seconds
        return delay_seconds
