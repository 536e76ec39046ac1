"""The terms in which workloads.py says what to measure."""
from collections.abc import Callable
from dataclasses import dataclass, field

import drivers

NAMES = {"copool": "copool", "static": "copool static", "kv": "copool", "boost": "Boost",
         "tokio": "tokio", "go": "Go", "libuv": "libuv", "bare": "bare", "redis": "Redis",
         "threaded": "bare, threaded"}
ONE_CPU, TWO_CPUS = "0", "0,1"
TURNS = 9  # in a round


@dataclass(frozen=True)
class Goal:
    """At most `limit` times a base, which is 1 if no other is named."""
    limit: float
    peer: str = ""  # the base is this peer's figure, round by round
    workload: str = ""  # the base is copool's highest figure in any round of this workload


@dataclass(frozen=True)
class Figure:
    metric: str
    unit: str
    goals: tuple[Goal, ...] = ()


@dataclass(frozen=True)
class Workload:
    name: str
    text: str
    entry: str  # its name inside the programs
    sizes: dict[str, int]  # N for each program; copool's comes first
    figures: list[Figure]
    cpus: str = ONE_CPU
    k: int = 1
    entries: dict[str, str] = field(default_factory=dict)  # where a program's name for it differs
    driver: Callable[[drivers.Job], drivers.Metrics] = drivers.alone
    needs: tuple[str, ...] = ()  # the driver's tools
    once: bool = False  # one round only: a count that does not vary, or a run of several seconds
    repeats: int = 1  # 3 or 9 for a noisy goal: how often a round runs copool and the goal's peers

    @property
    def ours(self) -> str:
        return next(iter(self.sizes))

    def turn(self, number: int) -> list[str]:
        """Who runs, in order, in one of the TURNS that make each round.

        The peers that the goals name run next to copool. Every other turn goes backwards, so that
        no program always runs first.
        """
        named = {goal.peer for figure in self.figures for goal in figure.goals}
        peers = sorted(list(self.sizes)[1:], key=lambda peer: peer not in named)
        if (self.once and number) or number % (TURNS // self.repeats):
            return []
        if number % TURNS:
            peers = [peer for peer in peers if peer in named]
        order = [*peers[:1], self.ours, *peers[1:]]
        return order[::-1] if number % 2 else order

    def job(self, program: str, shrink: int) -> drivers.Job:
        n = max(self.sizes[program] // shrink // self.k, 1) * self.k
        return drivers.Job(program, self.entries.get(program, self.entry), n, self.k, self.cpus)


@dataclass(frozen=True)
class Group:
    title: str
    note: str
    workloads: list[Workload]
