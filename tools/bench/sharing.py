"""Counts the cache lines that pass between threads, by the programs that counter/ is linked to."""
import functools
import statistics
from collections import Counter
from dataclasses import replace
from pathlib import Path

import drivers
from drivers import Job, Metrics
from programs import OUT, Failed, output

ACCESSES = ("writes", "reads")
METHOD = """\
These are counted in software, for each operation. gcc's ThreadSanitizer instrumentation reports the
loads and stores of the library and the workload to a model, in which each thread has a cache of
64-byte lines that never evicts. A shared write takes a line that another thread holds; a shared
read fetches one. Each run first checks the model on bare spinning, which must give two of each.
`--places N` lists the source lines that count most.

The model sees liburcu's queues and read sections, `memcpy` and `memset`. It does not see the
kernel, jemalloc, the rest of libc, prefetches, or the registers that a switch saves. Counting makes
the code about ten times slower, so the library's clock is slowed to match and the scheduler decides
much as it would at full speed. The kernel and the caches are not slowed, so counts that depend on
timing are estimates."""


def counted(job: Job) -> Job:
    return replace(job, program=f"{job.program}_counted")


def run(job: Job, settings: list[str]) -> Metrics:
    """The totals for each operation, and their parts as `writes@OFFSET` and `reads@OFFSET`."""
    printed = drivers.parse(drivers.finish(["env", *settings, *counted(job).command()]))
    parts = {name: count / job.n for name, count in printed.items() if "@" in name}
    return parts | {access: sum(share for name, share in parts.items() if name.startswith(access))
                    for access in ACCESSES}


@functools.cache
def slowdown() -> float:
    """How much slower counting makes copool, on one thread."""
    job = Job("copool", "spawn", 300_000, 1000, "0")
    return statistics.median(drivers.alone(counted(job))["time"] / drivers.alone(job)["time"]
                             for _ in range(3))


@functools.cache
def check_counter() -> None:
    """Two threads that spin on a line each must write two and read two in a round trip."""
    counts = run(Job("bare", "spin", 1000, 1, "0,1"), [])
    if any(abs(counts[access] - 2) > 0.01 for access in ACCESSES):
        raise Failed(f"the counter is wrong about bare spinning: {counts}")


def lines(job: Job, *settings: str) -> Metrics:
    check_counter()
    return run(job, [f"SLOWDOWN={slowdown()}", *settings])


def with_workers(workers: int, job: Job) -> Metrics:
    """The time on so many workers, and the counts for each 1000 tasks."""
    settings = [f"COPOOL_THREADS={workers}", f"GOMAXPROCS={workers}"]
    metrics = drivers.with_syscalls(job, settings)
    if job.program == "copool":
        fewer = replace(job, n=max(job.n // job.k // 4, 1) * job.k)
        metrics |= {name: share * 1000 for name, share in lines(fewer, *settings).items()}
    return metrics


def place(offset: str) -> str:
    """The source lines of some code, innermost first where it was inlined."""
    found = output("addr2line", "-i", "-e", OUT / "copool_counted", offset).splitlines()
    return " < ".join(Path(line.split(" (")[0]).name for line in found)


def top_places(rounds: list[Metrics], most: int) -> list[str]:
    """For each kind of access, the places that count most, with their means."""
    listing = []
    for access in ACCESSES:
        totals: Counter[str] = Counter()
        for metrics in rounds:
            totals.update({name: share for name, share in metrics.items() if f"{access}@" in name})
        listing += [f"{total / len(rounds):10.3g} {access:6} {place(name.partition('@')[2])}"
                    for name, total in totals.most_common(most)]
    return listing
