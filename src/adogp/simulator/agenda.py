"""The events to come: a binary heap, in which events of equal time keep the order in which they were set."""

from typing import Any

import numpy as np


def sooner(time: float, order: int, event: Any) -> bool:
    return (time < event.time) | ((time == event.time) & (order < event.order))


def place(events: np.ndarray, at: int, time: float, order: int, item: int) -> None:
    """Put an event into the hole at `at`, or as far above it as it belongs."""
    while at > 0 and sooner(time, order, events[(at - 1) >> 1]):
        events[at] = events[(at - 1) >> 1]
        at = (at - 1) >> 1
    events[at].time, events[at].order, events[at].item = time, order, item


def schedule(clock: Any, events: np.ndarray, delay: float, item: int) -> None:
    place(events, clock.queued, clock.now + delay, clock.order, item)
    clock.queued += 1
    clock.order += 1


def advance(clock: Any, events: np.ndarray) -> int:
    """Move the clock to the next event, and return its item."""
    clock.now, item = events[0].time, events[0].item
    clock.queued -= 1
    at, child = 0, 1
    while child < clock.queued:
        child += sooner(events[child + 1].time, events[child + 1].order, events[child]) & (child + 1 < clock.queued)
        events[at] = events[child]
        at, child = child, 2 * child + 1
    last = events[clock.queued]
    place(events, at, last.time, last.order, last.item)
    return item
