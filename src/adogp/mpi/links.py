"""One-way links to a learner's neighbours."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from adogp.learning.learner import Learner
from adogp.mpi.library import MPI
from adogp.mpi.world import World

GOSSIP, ALARM, ASK, DEAL = range(4)
"""Message tags."""


@dataclass
class Traffic:
    sent: int = 0
    received: int = 0
    weight_min: float = 1.0
    seconds_waiting: float = 0.0


class Parcel:
    """A message's buffer: a model, and behind it the share of weight that it carries."""

    def __init__(self, learner: Learner) -> None:
        self.data = learner.new_parcel()
        self.share = self.data[learner.recipe.size :].view(np.float64)


class Links:
    """A receive is always posted on each incoming link.

    Sends are synchronous (`Issend`): one completes only when it has met that receive, which is how a sender
    knows that a link is free, and why unread messages cannot pile up unseen inside MPI.
    """

    def __init__(
        self, world: World, learner: Learner, targets: list[int], sources: list[int], traffic: Traffic
    ) -> None:
        self._world, self._learner, self._traffic = world, learner, traffic
        self.targets, self.sources = targets, sources
        self._inbox = [Parcel(learner) for _ in sources]
        self._receives = [self._post(k) for k in range(len(sources))]
        self._open: list[deque[tuple[Any, Parcel]]] = [deque() for _ in targets]
        self._spare: list[Parcel] = []
        self._sent, self._absorbed = np.zeros(world.size, np.int64), [0] * len(sources)

    def _post(self, link: int) -> Any:
        return self._world.comm.Irecv(self._inbox[link].data, self.sources[link], GOSSIP)

    def unread(self, link: int) -> int:
        """Messages on an outgoing link that have not met their receive."""
        waiting = self._open[link]
        while waiting and waiting[0][0].Test():
            self._spare.append(waiting.popleft()[1])
        return len(waiting)

    def send(self, link: int, share: float, answer: bool = False) -> None:
        parcel = self._spare.pop() if self._spare else Parcel(self._learner)
        self._learner.emit(parcel.data, share)
        parcel.share[0] = -share if answer else share
        self._open[link].append((self._world.comm.Issend(parcel.data, self.targets[link], GOSSIP), parcel))
        self._sent[self.targets[link]] += 1
        self._traffic.sent += 1

    def arrivals(self) -> list[int]:
        """The incoming links with a message. Each must then be absorbed."""
        return MPI.Request.Testsome(self._receives) or []

    def has_arrived(self, link: int) -> bool:
        return self._receives[link].Test()

    def is_answer(self, link: int) -> bool:
        return bool(self._inbox[link].share[0] < 0)

    def absorb(self, link: int) -> None:
        parcel = self._inbox[link]
        self._learner.absorb(parcel.data, abs(parcel.share.item()))
        self._receives[link] = self._post(link)
        self._absorbed[link] += 1
        self._traffic.received += 1

    def drain(self) -> None:
        """Once nobody sends any more, take in all that is in flight. Counts what was absorbed, not what completed."""
        expected = np.empty_like(self._sent)
        self._world.wait(self._world.comm.Ialltoall(self._sent, expected).Test)

        def drained() -> bool:
            for link, source in enumerate(self.sources):
                while self._absorbed[link] < expected[source] and self.has_arrived(link):
                    self.absorb(link)
            unread = sum(map(self.unread, range(len(self.targets))))
            return not unread and self._absorbed == expected[self.sources].tolist()

        self._world.wait(drained)

    def close(self) -> None:
        for request in self._receives:
            request.Cancel()
            request.Wait()
