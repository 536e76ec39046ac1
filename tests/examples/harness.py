"""Starts the example programs on loopback, and talks to them."""

import os
import select
import socket
import subprocess
import time
import unittest
from collections.abc import Callable
from pathlib import Path

PATIENCE = 60.0
EXAMPLES = Path(os.environ.get("top_builddir", ".")) / "tools/examples"


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def command(*words: bytes) -> bytes:
    """A request in the Redis protocol."""
    return b"*%d\r\n" % len(words) + b"".join(map(bulk, words))


def bulk(value: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(value), value)


def receive(peer: socket.socket, size: int = 1 << 62) -> bytes:
    """Reads `size` bytes, or as many as come before the end."""
    data = bytearray()
    while len(data) < size:
        part = peer.recv(min(size - len(data), 1 << 18))
        if not part:
            break
        data += part
    return bytes(data)


class Example:
    """A running example. Its first line of output names its port."""

    def __init__(self, program: Path, *args: str, workers: int = 2) -> None:
        self.process = subprocess.Popen(
            [program, *args],
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "COPOOL_THREADS": str(workers), "no_proxy": "*"},
        )
        assert self.process.stdout
        spoke = select.select([self.process.stdout], [], [], PATIENCE)[0]
        line = self.process.stdout.readline() if spoke else ""
        if not line.startswith("listening on 127.0.0.1:"):
            end(self.process)
            raise AssertionError(f"{program} began with {line!r}")
        self.port = int(line.rpartition(":")[2])

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def fd_count(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def finish(self) -> str:
        """Waits for a clean exit, and returns the rest of the output."""
        try:
            output = self.process.communicate(timeout=PATIENCE)[0]
        finally:
            end(self.process)  # or its clients would go on for ever
        assert self.process.returncode == 0, f"exit status {self.process.returncode}"
        return output

    def stop(self) -> str:
        self.process.terminate()
        return self.finish()


def end(process: "subprocess.Popen[str]") -> None:
    if process.returncode is None:
        process.kill()
        process.communicate()


class Case(unittest.TestCase):
    """Whatever a test starts or opens through this is gone when it ends."""

    def start(self, name: str, *args: str, workers: int = 2) -> Example:
        if name in ("kv", "gateway") and not (EXAMPLES / name).exists():
            self.skipTest(f"this build lacks what {name} needs")
        example = Example(EXAMPLES / name, *args, workers=workers)
        self.addCleanup(end, example.process)
        return example

    def spawn(self, *words: str) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.addCleanup(end, process)
        return process

    def keep(self, peer: socket.socket) -> socket.socket:
        self.addCleanup(peer.close)
        peer.settimeout(PATIENCE)
        return peer

    def connect(self, example: Example) -> socket.socket:
        return self.keep(example.connect())

    def expect(self, peer: socket.socket, request: bytes, reply: bytes) -> None:
        peer.sendall(request)
        self.assertEqual(receive(peer, len(reply)), reply)
