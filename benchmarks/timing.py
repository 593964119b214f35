import statistics
import time
from collections.abc import Callable


def time_against_peer(
    run_nsray: Callable[[], object],
    run_peer: Callable[[], object],
    rounds: int = 5,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Median seconds of each after a warm-up, taken in turns so that both meet the same machine."""
    times: dict[Callable[[], object], list[float]] = {run_nsray: [], run_peer: []}
    for _ in range(rounds + 1):
        for work, seconds in times.items():
            start = clock()
            work()
            seconds.append(clock() - start)
    nsray_seconds, peer_seconds = (statistics.median(seconds[1:]) for seconds in times.values())
    return {
        "nsray_seconds": nsray_seconds,
        "peer_seconds": peer_seconds,
        "ratio": peer_seconds / nsray_seconds,
    }
