"""Recovery of capture times from the timestamps that recorders write.

Each stage is a generator over (interval, frame) pairs, where `interval` is the time in seconds
since the previous frame. Regular timestamps need a look-ahead of one frame.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise
from statistics import fmean, median

from gaitway_models.media.frame_rate import MAX_FRAME_INTERVAL

MAX_LOOKAHEAD = 64
"""The default number of frames that are buffered to space a burst evenly."""

MIN_PERIOD = 0.0015
"""Seconds. Timestamps that advance by less per frame carry no information."""

_MAX_BURST_INTERVAL = 1 / 75
_MAX_REORDERING = 0.5  # seconds; a larger step back is a clock reset
_SETTLING_FRAMES = 4
_HISTORY_LENGTH = 15
_MIN_PAUSE_SECONDS = 0.9  # next to a burst, a shorter delay is a network stall
_MIN_GAP_SECONDS, _MIN_GAP_RATIO = 0.5, 5
_MAX_GAP_SECONDS = 24 * 3600  # a longer jump is a clock being set, not a pause in recording

type _Intervals[T] = Iterator[tuple[float, T]]


def recover_capture_times[T](
    frames: Iterable[tuple[float | None, T]],
    period: float,
    is_continuous: Callable[[T, T, T], bool],
    max_lookahead: int = MAX_LOOKAHEAD,
) -> Iterator[tuple[float, T]]:
    """Yield each frame with its capture time in seconds, increasing from 0.

    Bursts and duplicate timestamps are spaced evenly, and clock jumps are removed. Variable frame
    rates, dropped frames and pauses in recording are preserved.

    Args:
        frames: (timestamp in seconds or None, frame), in presentation order.
        period: The declared seconds per frame, used where the timestamps give none.
        is_continuous: Given two consecutive frames and the frame after a jump, returns whether
            the motion in the first two continues in the third, so that only the clock jumped.
        max_lookahead: The maximum number of frames to buffer.
    """
    intervals = _smooth_bursts(_compute_intervals(frames, period), period, max_lookahead)
    recent: deque[T] = deque(maxlen=2)
    seconds, previous_interval = 0.0, period
    for interval, frame in intervals:
        is_gap = interval > max(_MIN_GAP_SECONDS, _MIN_GAP_RATIO * previous_interval)
        is_clock_jump = is_gap and len(recent) == 2 and is_continuous(recent[0], recent[1], frame)
        if not recent:
            interval = 0
        elif interval <= 0 or is_clock_jump:
            interval = period
        elif interval > _MAX_GAP_SECONDS:
            interval = MAX_FRAME_INTERVAL
        elif not is_gap:
            period = min(interval, _MIN_GAP_SECONDS)
        seconds += interval
        previous_interval = interval
        recent.append(frame)
        yield seconds, frame


def _compute_intervals[T](frames: Iterable[tuple[float | None, T]], period: float) -> _Intervals[T]:
    """Yield (interval, frame) pairs. The first timestamp is marked as a discontinuity."""
    previous = None
    for timestamp, frame in frames:
        if timestamp is None:
            previous = None if previous is None else previous + period
            yield period, frame
        else:
            yield -float("inf") if previous is None else timestamp - previous, frame
            previous = timestamp


def _smooth_bursts[T](frames: _Intervals[T], period: float, max_lookahead: int) -> _Intervals[T]:
    """Buffer frames from the start of a stall until timestamps are regular again."""
    intervals: list[float] = []
    buffer: list[T] = []
    history: deque[float] = deque(maxlen=_HISTORY_LENGTH)

    def flush_frames(count: int, measured_count: int) -> _Intervals[T]:
        nonlocal period
        smoothed = _equalize_intervals(intervals, measured_count, period)[:count]
        history.extend(interval for interval in smoothed if not _is_discontinuity(interval))
        period = median(history or [period])
        yield from zip(smoothed, buffer[:count], strict=True)
        del intervals[:count], buffer[:count]

    def flush_buffer() -> _Intervals[T]:
        # The frames may end in a backlog, so earlier frames measure the period better.
        has_history = len(history) == _HISTORY_LENGTH
        return flush_frames(len(buffer), 0 if has_history else _find_least_delayed_frame(intervals))

    for interval, frame in frames:
        if intervals and _is_outlier(intervals[-1], interval):
            intervals[-1] = interval = (intervals[-1] + interval) / 2
        if buffer and _is_discontinuity(interval):
            yield from flush_buffer()
        intervals.append(interval)
        buffer.append(frame)
        if not any(map(_is_in_burst, intervals)):
            # A late frame may be the start of a backlog that is cleared a few frames later.
            while len(buffer) > (_SETTLING_FRAMES if intervals[0] > 2 * period else 1):
                yield from flush_frames(1, 1)
        elif len(buffer) >= max_lookahead:
            count = _find_least_delayed_frame(intervals)
            yield from flush_frames(count, count)
        elif not any(map(_is_in_burst, intervals[-_SETTLING_FRAMES:])):
            count = _find_burst_starts(intervals)[-1]
            yield from flush_frames(count, count)
    yield from flush_buffer()


def _find_least_delayed_frame(intervals: list[float]) -> int:
    """Return the number of frames up to the least delayed one that ends a complete burst.

    It is taken from the second half of `intervals` if possible, for a precise period.
    """
    first, *ends = _find_burst_starts(intervals) or [0]
    candidates = [end for end in ends if end > len(intervals) // 2] or ends[-1:]
    return min(
        candidates, key=lambda end: fmean(intervals[first:end]), default=first or len(intervals)
    )


def _equalize_intervals(intervals: list[float], measured_count: int, period: float) -> list[float]:
    """Return `intervals` with all but pauses replaced by the period, if they contain a burst.

    A burst's frames were captured during the long interval that precedes it, so the complete
    bursts among the first `measured_count` frames measure the period. `period` is the fallback.
    """
    if not any(map(_is_in_burst, intervals)):
        return intervals
    starts = _find_burst_starts(intervals)
    bursts = {
        start: intervals[start:stop] for start, stop in pairwise(starts) if stop <= measured_count
    }
    burst_periods = [fmean(burst) for burst in bursts.values() for _ in burst]
    rough_period = max(period, median(burst_periods or [0]))
    pauses = {start for start in starts[:-1] if _is_pause(intervals[start:], rough_period)}
    if starts:
        measured = [value for start in bursts.keys() - pauses for value in bursts[start]]
    else:  # A high frame rate looks like one endless burst.
        measured = list(filter(_is_in_burst, intervals[:measured_count]))
    if measured and fmean(measured) >= MIN_PERIOD:
        period = fmean(measured)
    return [
        interval if index in pauses or _is_discontinuity(interval) else period
        for index, interval in enumerate(intervals)
    ]


def _is_pause(intervals: list[float], period: float) -> bool:
    """Return whether the first interval is a delay that the frames after it do not make up for."""
    return min(accumulate(interval - period for interval in intervals)) > _MIN_PAUSE_SECONDS


def _find_burst_starts(intervals: list[float]) -> list[int]:
    """Return the index of each burst's first frame. A frame that arrives alone is a burst."""
    return [
        i for i, value in enumerate(intervals) if _MAX_BURST_INTERVAL <= value <= MAX_FRAME_INTERVAL
    ]


def _is_in_burst(interval: float) -> bool:
    return -_MAX_REORDERING <= interval < _MAX_BURST_INTERVAL


def _is_discontinuity(interval: float) -> bool:
    return not -_MAX_REORDERING <= interval <= MAX_FRAME_INTERVAL


def _is_outlier(interval: float, next_interval: float) -> bool:
    """Return whether one corrupt timestamp lies between two that agree."""
    return _is_discontinuity(interval) and 0 < interval + next_interval < _MIN_GAP_SECONDS
