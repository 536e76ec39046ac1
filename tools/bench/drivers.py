"""Runs one program once, and reads its figures."""
import contextlib
import os
import re
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from programs import OUT, Failed

Metrics = dict[str, float]
LIMIT_S = 60
ALL_SYSCALLS = "raw_syscalls:sys_enter"


@dataclass(frozen=True)
class Job:
    program: str
    entry: str  # the workload's name inside the program
    n: int
    k: int
    cpus: str

    def command(self) -> list[str]:
        return ["taskset", "-c", self.cpus, str(OUT / self.program), self.entry,
                str(self.n), str(self.k)]


@contextlib.contextmanager
def started(command: list[str], stderr: int | None = None,
            fds: Sequence[int] = ()) -> Iterator["subprocess.Popen[str]"]:
    """Starts a process group, and ends it on the way out."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True,
                          pass_fds=fds, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def finish(command: list[str], fds: Sequence[int] = ()) -> str:
    with started(command, subprocess.PIPE, fds) as process:
        try:
            printed, errors = process.communicate(timeout=LIMIT_S)
        except subprocess.TimeoutExpired:
            raise Failed(f"`{' '.join(command)}` took over {LIMIT_S} s") from None
    if process.returncode:
        raise Failed(f"`{' '.join(command)}` ended with {process.returncode}: {errors[-500:]}")
    return printed


def parse(printed: str) -> Metrics:
    return {name: float(value) for name, value in map(str.split, printed.splitlines())}


def count_events(events: list[str], options: list[str], command: list[str],
                 fds: Sequence[int] = ()) -> tuple[str, Metrics]:
    with tempfile.NamedTemporaryFile("r") as counts:
        printed = finish(["perf", "stat", "-x,", "-o", counts.name, "-e", ",".join(events),
                          *options, "--", *command], fds)
        found = {event: float(n) for n, event in re.findall(r"(?m)^(\d+),,([^,]+)", counts.read())}
    if len(found) < len(events):
        raise Failed("perf did not count every event")
    return printed, found


def alone(job: Job) -> Metrics:
    """A program that measures itself."""
    return parse(finish(job.command()))


def with_syscalls(job: Job, settings: list[str]) -> Metrics:
    """The same, with the system calls for each 1000 operations of the part that it times."""
    perf_end, program_end = socket.socketpair()
    with perf_end, program_end:
        fds = perf_end.fileno(), program_end.fileno()
        printed, counts = count_events(
            [ALL_SYSCALLS], ["--delay=-1", f"--control=fd:{fds[0]},{fds[0]}"],
            ["env", f"PERF_CONTROL={fds[1]}", *settings, *job.command()], fds)
    return parse(printed) | {"syscalls": counts[ALL_SYSCALLS] * 1000 / job.n}
