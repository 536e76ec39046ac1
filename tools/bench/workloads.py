"""What is measured, beside whom, at what size, and the goals. Lower is better in every figure.

Each size makes a run last about 0.2 to 1 s, so a slower program gets a smaller N.
"""
from dataclasses import replace
from functools import partial

import servers
import sharing
from plan import ONE_CPU, TWO_CPUS, Figure, Goal, Group, Workload

M = 1_000_000


def ns(*goals: Goal) -> list[Figure]:
    return [Figure("time", "ns", goals)]


def cpu_us(*goals: Goal) -> list[Figure]:
    return [Figure("cpu", "CPU µs", goals)]


def same(n: int, programs: str) -> dict[str, int]:
    return dict.fromkeys(programs.split(), n)


def http(name: str, text: str, entry: str, programs: str, *goals: Goal, k: int = 100,
         **entries: str) -> Workload:
    return Workload(name, text, entry, same(1, programs), cpu_us(*goals), k=k, entries=entries,
                    driver=partial(servers.wrk, 3 if goals else 1), needs=("wrk",),
                    repeats=3 if goals else 1)


def traffic(name: str, text: str, entry: str, n: int) -> Workload:
    return Workload(name, text, entry, same(n, "copool bare go"), cpu_us(),
                    driver=partial(servers.load, name), needs=("load",))


def kv(name: str, text: str, n: int, pipeline: int, cpus: str) -> Workload:
    return Workload(name, text, "", same(n, "kv redis"), [*cpu_us(), Figure("time", "wall µs")],
                    cpus, pipeline, driver=servers.redis_benchmark, needs=("redis_benchmark",))


def hook(call: str, text: str, n: int) -> Workload:
    return Workload(f"plain-{call}", text, f"plain_{call}", same(n, "copool bare"),
                    [*ns(), Figure("added", "added ns", (Goal(5),))])


YIELD_SIZES = dict(copool=20 * M, static=20 * M, boost=6 * M, tokio=4 * M, go=2 * M)

GOALS = [
    Workload("switch", "Resume a coroutine, which yields back; per round trip", "switch",
             dict(copool=20 * M, static=20 * M, boost=20 * M, go=3 * M), ns(Goal(1.1, "boost"))),
    Workload("yield2", "2 tasks on one thread yield; per yield", "yield",
             YIELD_SIZES | dict(tokio=M), ns(Goal(1 / 3.5, "boost")), k=2),
    Workload("yield1000", "The same with 1000 tasks", "yield", YIELD_SIZES,
             ns(Goal(1 / 3.5, "boost")), k=1000),
    Workload("spawn1", "Spawn 1000 empty tasks and wait for all, on one thread; per task", "spawn",
             dict(copool=10 * M, static=10 * M, tokio=3 * M, go=M, boost=M),
             ns(Goal(1 / 4, "tokio")), k=1000),
    Workload("spawn2", "The same on two threads", "spawn",
             dict(copool=5 * M, go=M, tokio=M // 2, boost=M // 2), ns(Goal(1 / 4, "go")),
             TWO_CPUS, 1000),
    Workload("chan1", "A word there and back over unbuffered channels, on one thread", "chan",
             dict(copool=6 * M, static=6 * M, tokio=2 * M, go=M, boost=M),
             ns(Goal(1 / 4, "tokio"))),
    Workload("chan2", "The same between two pinned threads; bare spins on cache lines",
             "chan_pinned",
             dict(copool=300_000, bare=2 * M, boost=20_000, tokio=20_000, go=10_000),
             ns(Goal(1 / 10, "boost"), Goal(3, "bare")), TWO_CPUS, entries={"bare": "spin"},
             repeats=3),
    Workload("mpmc", "4 producers, 4 consumers, capacity 1024, two threads; per message. tokio has"
             " no such channel, so its consumers share a receiver under a mutex", "mpmc",
             dict(copool=8 * M, go=4 * M, tokio=M, boost=M), ns(Goal(1 / 2, "go")), TWO_CPUS, 4),
    Workload("mutex", "100 tasks on two threads lock, increment and unlock; tokio uses std's"
             " mutex, as its manual advises", "mutex",
             dict(copool=16 * M, go=8 * M, tokio=2 * M, boost=2 * M), ns(Goal(1 / 2, "go")),
             TWO_CPUS, 100),
    Workload("submit", "A plain thread submits tasks to a worker on another CPU; per task",
             "submit", dict(copool=3 * M, libuv=2 * M, tokio=M // 2, boost=M // 2),
             ns(Goal(1 / 2, "libuv")), TWO_CPUS, repeats=3),
    Workload("wake", "From a submission until a sleeping worker runs it; bare is an eventfd",
             "wake", same(100, "copool bare libuv tokio boost"),
             [Figure("p50", "median µs", (Goal(1.15, "bare"),))], TWO_CPUS, repeats=9),
    Workload("skynet", "A fork-join tree, ten wide, with a million leaves, on two threads",
             "skynet", same(M, "copool tokio go boost"),
             [Figure("time", "ms", (Goal(1 / 8, "tokio"),)),
              Figure("peak", "peak MiB", (Goal(1 / 2, "tokio"),))], TWO_CPUS),
    Workload("timers10k", "10,000 tasks each sleep a random 1 to 100 ms, ten times", "timers",
             same(10_000, "copool go boost"),
             [Figure("p99", "p99 ms late", (Goal(1 / 5, "go"),)),
              Figure("early", "early wakes", (Goal(0),))]),
    Workload("timers100k", "The same with 100,000 tasks; per sleep", "timers",
             same(100_000, "copool tokio libuv"),
             [Figure("cpu", "CPU ns", (Goal(1 / 2, "tokio"),))]),
    Workload("idle", "A server with no clients", "http", same(1, "copool go tokio"),
             [Figure("wakeups", "wake-ups a second", (Goal(0),))], driver=servers.idle, once=True),
    Workload("parked", "Memory and page tables for each of a million parked tasks (Boost: 100,000,"
             " unguarded)", "memory", dict(copool=M, boost=M // 10),
             [Figure("bytes", "bytes", (Goal(4800),))], once=True),
    Workload("parked-shared", "The same on a share stack", "memory", same(M, "copool go tokio"),
             [Figure("bytes", "bytes", (Goal(512),))], entries={"copool": "memory_shared"},
             once=True),
    http("http100", "Keep-alive HTTP through hooked accept, read and write, 100 connections;"
         " per request", "http", "copool bare threaded go tokio libuv", Goal(1.05, "bare"),
         threaded="http_threaded"),
    http("http1000", "The same with 1000 connections", "http", "copool bare threaded go",
         Goal(1.05, "bare"), k=1000, threaded="http_threaded"),
    Workload("http-syscalls", "System calls for each request, on 10 connections", "http",
             same(1, "copool bare go"),
             [Figure("receives", "receives", (Goal(1),)), Figure("sends", "sends", (Goal(1),)),
              Figure("epoll_ctl", "epoll_ctl", (Goal(0),)), Figure("syscalls", "in all")],
             k=10, driver=servers.wrk_syscalls, needs=("wrk", "perf"), once=True),
]

HOOKS = [
    hook("read", "A one-byte read of /dev/zero, outside any coroutine", 200_000),
    hook("write", "The same for write", 200_000),
    hook("mutex", "An uncontended pthread mutex, locked and unlocked", 10 * M),
]

WIDE = [
    Workload("migrate", "co_migrate to another pinned worker and back; peers as in chan2",
             "migrate", dict(copool=300_000, bare=2 * M, go=10_000), ns(), TWO_CPUS,
             entries={"bare": "spin", "go": "chan_pinned"}),
    Workload("chan2-free", "chan1 on two threads, placed by the runtime", "chan",
             dict(copool=200_000, go=M // 2, tokio=M // 2), ns(), TWO_CPUS),
    Workload("join", "Spawn one task and join it, on one thread", "join",
             dict(copool=5 * M, go=M, tokio=M), ns()),
    Workload("select2", "Select over 2 unbuffered channels, on one thread; per message", "select",
             dict(copool=4 * M, go=M), ns(), k=2),
    Workload("select64", "The same over 64; Go uses reflect.Select", "select",
             dict(copool=300_000, go=50_000), ns(), k=64),
    Workload("items", "4 KiB items through a channel of 64, on two threads", "items",
             same(M // 2, "copool go"), ns(), TWO_CPUS),
    Workload("rwlock", "100 tasks on two threads, one write in 16", "rwlock",
             same(15 * M, "copool go"), ns(), TWO_CPUS, 100),
    Workload("cond", "Two tasks on one thread take turns by mutex and cond; per round trip", "cond",
             dict(copool=4 * M, go=M), ns()),
    Workload("libco-cond", "The same by co_cond_timedwait under co_eventloop", "cond",
             dict(copool=2 * M, go=M), ns(), entries={"copool": "libco_cond"}),
    Workload("blocking", "co_blocking of an empty function; bare is an eventfd round trip",
             "blocking", same(10_000, "copool bare tokio"), ns(), TWO_CPUS,
             entries={"bare": "eventfd"}),
    Workload("deadline", "chan1 with a deadline set and cleared around each round trip", "deadline",
             dict(copool=3 * M, go=M // 2), ns()),
    Workload("share128", "switch, between two coroutines on one share stack with 128 bytes live",
             "switch", dict(copool=6 * M, go=3 * M), ns(), k=128,
             entries={"copool": "switch_shared"}),
    Workload("share8k", "The same with 8 KiB live; Go copies nothing", "switch",
             dict(copool=M, go=3 * M), ns(), k=8192, entries={"copool": "switch_shared"}),
    Workload("uneven", "Tasks on two threads, one in 100 a hundred times as long; per task",
             "uneven", same(300_000, "copool go"), ns(), TWO_CPUS),
]

NETWORK = [
    traffic("connect", "HTTP with a connection for each request", "http", 5000),
    traffic("crowd", "HTTP on 10,000 connections, ten active at a time", "http", 20_000),
    traffic("stream", "Echo on ten connections; per 64 KiB. Bare has one buffer for them all, the"
            " others one each", "echo", 10_000),
    traffic("udp", "Echo of 64-byte datagrams; bare blocks in recvfrom, so it needs no epoll"
            " and could serve no other socket", "udp", 30_000),
    http("http-deadline", "http100 with a deadline set and cleared around each request",
         "http_deadline", "copool go"),
    http("http-poll", "http100 with a hooked poll before each read, as in libcurl and libpq",
         "http", "copool bare", copool="http_poll"),
    http("http-libco", "The same with co_create, co_poll and co_eventloop", "http", "copool bare",
         copool="http_libco"),
    kv("kv", "The kv example on one CPU: INCR of random keys from 50 clients", 40_000, 1, ONE_CPU),
    kv("kv-pipelined", "The same, 16 to a pipeline", 320_000, 16, ONE_CPU),
    kv("kv2", "kv on two CPUs, one of them shared with the client", 40_000, 1, TWO_CPUS),
    kv("kv2-pipelined", "The same, 16 to a pipeline", 320_000, 16, TWO_CPUS),
]


def goal_workload(name: str) -> Workload:
    return next(workload for workload in GOALS if workload.name == name)


def tenfold(name: str, text: str, peer: str, n: int = 0) -> Workload:
    """A goal's workload with ten times its K or, given one, with a new N."""
    base = goal_workload(name)
    return replace(base, name=f"{name}-x10", text=f"{name} with {text}", once=bool(n),
                   k=base.k if n else base.k * 10,
                   sizes={program: n or base.sizes[program] for program in ("copool", peer)},
                   figures=[replace(figure, goals=()) for figure in base.figures])


SIZES = [
    tenfold("yield1000", "10,000 tasks", "go"),
    tenfold("spawn1", "batches of 10,000", "go"),
    tenfold("spawn2", "batches of 10,000", "go"),
    tenfold("mpmc", "40 producers and 40 consumers", "go"),
    tenfold("mutex", "1000 tasks", "go"),
    tenfold("skynet", "ten million leaves", "tokio", 10 * M),
]


def shared_lines(name: str, n: int, programs: str = "copool") -> Workload:
    return replace(goal_workload(name), name=f"{name}-lines", text=f"{name}, counted",
                   sizes=same(n, programs), driver=sharing.lines, needs=("counter",), repeats=1,
                   figures=[Figure("writes", "shared writes"), Figure("reads", "shared reads")])


LINES = [shared_lines("chan2", 50_000, "copool bare"), shared_lines("mpmc", M),
         shared_lines("mutex", 2 * M), shared_lines("submit", M // 2)]


def scaling(name: str, text: str, entry: str, workers: int, sizes: dict[str, int]) -> Workload:
    flat = (Goal(1, workload=f"{name}-2"),) if workers > 2 else ()
    counts = [Figure(metric, f"{unit} per 1000", goals) for metric, unit, goals in (
        ("syscalls", "syscalls", flat), ("wakeups", "wake-ups", flat),
        ("writes", "shared writes", flat), ("steals", "steals", ()))]
    return Workload(f"{name}-{workers}", text if workers == 1 else f"The same on {workers} workers",
                    entry, sizes, ns() + counts, TWO_CPUS, 1000,
                    driver=partial(sharing.with_workers, workers), needs=("perf", "counter"))


WORKER_COUNTS = (1, 2, 8, 64)
WORKERS = [
    *(scaling("workers", "One task spawns as in spawn1, on 1 worker; per task", "one_spawner",
              count, dict(copool=6 * M, go=M // 2)) for count in WORKER_COUNTS),
    *(scaling("busy", "Every worker has such a task, which spawns half a million; on 1 worker",
              "all_spawners", count, dict(copool=count * M // 2)) for count in WORKER_COUNTS),
]

GROUPS = {
    "goals": Group("Goals", "Bare is a program with no runtime at all; threaded, it has a second"
                   " thread that only sleeps. wrk fills a core of its own, so servers are ranked"
                   " by their CPU time. Peers keep their default allocators, and tokio has its I/O"
                   " and time drivers on, as `#[tokio::main]` does.", GOALS),
    "hooks": Group("Hooks outside coroutines", "The added time is the median difference between"
                   " bursts of the hooked name and of libc's own function, alternating in one"
                   " process. Bare is the same program without the library, so its added time is"
                   " the noise of the method.", HOOKS),
    "wide": Group("More operations", "", WIDE),
    "network": Group("More network patterns", "The server's cost for each exchange.", NETWORK),
    "sizes": Group("Ten times the size", "", SIZES),
    "lines": Group("Shared cache lines", sharing.METHOD, LINES),
    "workers": Group("More workers", "All on two CPUs, so the counts say more than the times."
                     " They begin once the pool has started and warmed up. `perf` counts the"
                     " system calls, `co_pool_stats` the wake-ups and steals, and the counter above"
                     " the shared writes, in a run a quarter as long. The goal is that system"
                     " calls, wake-ups and shared writes do not grow with the workers. One worker"
                     " has nobody to share with, so the base is two, at their highest round to"
                     " allow for noise.", WORKERS),
}
ALL = [workload for group in GROUPS.values() for workload in group.workloads]
