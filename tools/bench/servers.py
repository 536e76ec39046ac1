"""Starts a server, puts a load on it and measures it. All traffic stays on 127.0.0.1."""
import contextlib
import re
import select
import socket
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from drivers import ALL_SYSCALLS, Job, Metrics, count_events, finish, parse, started
from programs import OUT, Failed

HOST = "127.0.0.1"
KV_KEYS, KV_CLIENTS = 1000, 50
SYSCALLS = {
    "receives": ("read", "readv", "preadv2", "recvfrom", "recvmsg"),
    "sends": ("write", "writev", "pwritev2", "sendto", "sendmsg"),
    "epoll_ctl": ("epoll_ctl",),
}


@contextlib.contextmanager
def serving(command: list[str], port: int = 0) -> Iterator[tuple[int, int]]:
    """Gives a server's pid and port. One that is given no port prints its address first."""
    with started(command) as server:
        assert server.stdout
        if not port:
            line = server.stdout.readline() if select.select([server.stdout], [], [], 5)[0] else ""
            if not (found := re.search(rf"{HOST}:(\d+)", line)):
                raise Failed(f"`{' '.join(command)}` printed no address")
            port = int(found[1])
        yield server.pid, port
        if server.poll() is not None:
            raise Failed(f"`{' '.join(command)}` ended with {server.returncode}")


def scheduled(pid: int, column: int) -> int:
    return sum(int(path.read_text().split()[column])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def cpu_us(pid: int) -> float:
    return scheduled(pid, 0) / 1e3


def check_http(port: int) -> None:
    with socket.create_connection((HOST, port), timeout=5) as client:
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        if not re.fullmatch(rb"(?s)HTTP/1.1 200 .*\r\n\r\nHello, World!", client.recv(1024)):
            raise Failed("the server gave a wrong response")


def wrk_command(job: Job, port: int, seconds: int = 1) -> list[str]:
    return ["taskset", "-c", "1", "wrk", "-t1", f"-c{job.k}", f"-d{seconds}s",
            f"http://{HOST}:{port}/"]


def requests_made(printed: str) -> int:
    found = re.search(r"([1-9]\d*) requests in", printed)
    if not found or re.search("Socket errors|Non-2xx", printed):
        raise Failed(f"wrk met errors:\n{printed}")
    return int(found[1])


def wrk(seconds: int, job: Job) -> Metrics:
    """A server's CPU time for each request on K keep-alive connections."""
    with serving(job.command()) as (pid, port):
        check_http(port)
        before = cpu_us(pid)
        requests = requests_made(finish(wrk_command(job, port, seconds)))
        return {"cpu": (cpu_us(pid) - before) / requests}


def wrk_syscalls(job: Job) -> Metrics:
    """The same for system calls. Rounding hides the few that open and close the connections."""
    kinds = {kind: [f"syscalls:sys_enter_{call}" for call in calls]
             for kind, calls in SYSCALLS.items()} | {"syscalls": [ALL_SYSCALLS]}
    with serving(job.command()) as (pid, port):
        check_http(port)
        printed, counts = count_events(sum(kinds.values(), []), ["-p", str(pid)],
                                       wrk_command(job, port))
    return {kind: round(sum(counts[event] for event in events) / requests_made(printed), 2)
            for kind, events in kinds.items()}


def idle(job: Job) -> Metrics:
    """How often a server's threads run in a second without clients."""
    with serving(job.command()) as (pid, port):
        time.sleep(0.5)
        before = scheduled(pid, 2)
        time.sleep(1)
        wakeups = scheduled(pid, 2) - before
        check_http(port)
    return {"wakeups": wakeups}


def load(traffic: str, job: Job) -> Metrics:
    """A server's CPU time for each of N exchanges with load.c."""
    with serving(job.command()) as (pid, port):
        client = replace(job, program="load", entry=traffic, k=port, cpus="1")
        return parse(finish(["env", f"SERVER_PID={pid}", *client.command()]))


def key_value_server(job: Job) -> contextlib.AbstractContextManager[tuple[int, int]]:
    pinned = ["taskset", "-c", job.cpus]
    if job.program == "kv":
        return serving([*pinned, str(OUT / "kv"), f"{HOST}:0"])
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    return serving([*pinned, "redis-server", "--bind", HOST, "--port", str(port), "--save", "",
                    "--loglevel", "warning"], port)


def connect_when_up(port: int) -> socket.socket:
    for _ in range(500):
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection((HOST, port), timeout=5)
        time.sleep(0.01)
    raise Failed("the server did not listen")


def sum_counters(client: socket.socket) -> int:
    client.sendall(b"".join(b"*2\r\n$3\r\nGET\r\n$20\r\ncounter:%012d\r\n" % key
                            for key in range(KV_KEYS)))
    with client.makefile("rb") as replies:
        return sum(int(replies.readline()) for _ in range(KV_KEYS)
                   if replies.readline() != b"$-1\r\n")


def redis_benchmark(job: Job) -> Metrics:
    """N INCRs of random keys, K to a pipeline."""
    with key_value_server(job) as (pid, port), connect_when_up(port) as client:
        before, start = cpu_us(pid), time.monotonic()
        finish(["taskset", "-c", "1", "redis-benchmark", "-h", HOST, "-p", str(port), "-q",
                "-t", "incr", "-r", str(KV_KEYS), "-c", str(KV_CLIENTS), "-n", str(job.n),
                "-P", str(job.k)])
        cpu, elapsed = cpu_us(pid) - before, time.monotonic() - start
        total = sum_counters(client)
    # Each client may send one more pipeline than it needs to.
    if not job.n <= total <= job.n + KV_CLIENTS * job.k:
        raise Failed(f"{job.n} INCRs summed to {total}")
    return {"cpu": cpu / total, "time": elapsed * 1e6 / total}
