"""Times a peer's step as timing.hpp times spool's."""

import time
from collections.abc import Callable


def microseconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return 1e6 * (time.perf_counter() - start)


def fastest_microseconds(step: Callable[[], object], budget: float = 400_000) -> float:
    """The fastest step in `budget`, and of at least four, after two that compile and warm up."""
    step()
    step()
    times: list[float] = []
    while len(times) < 4 or budget > 0:
        times.append(microseconds(step))
        budget -= times[-1]
    return min(times)
