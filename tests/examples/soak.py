#!/usr/bin/env python3
"""Soaks the kv example on loopback, with clients that behave, reset, stall and flood.

Prints its memory and fds over time and after the burst. Fails if a reply is wrong or missing, an
acknowledged INCR is lost, or fds are left open."""

import argparse
import asyncio
import os
import random
import resource
import socket
import struct
import sys
import time
from collections import Counter
from pathlib import Path

from harness import EXAMPLES, PATIENCE, Example, bulk, command, end

LARGE = bytes(64 << 10)


class Soak:
    def __init__(self, kv: Example, seconds: int) -> None:
        self.kv = kv
        self.began = time.monotonic()
        self.until = self.began + seconds
        self.counts: Counter[str] = Counter()
        self.totals: dict[bytes, int] = {}
        self.dice = random.Random(1)

    def running(self) -> bool:
        return time.monotonic() < self.until

    async def pause(self, most: float) -> None:
        await asyncio.sleep(min(self.dice.uniform(0, most), self.until - time.monotonic()))

    async def connect(self) -> socket.socket:
        client = socket.socket()
        client.setblocking(False)
        await asyncio.get_running_loop().sock_connect(client, ("127.0.0.1", self.kv.port))
        self.counts["connections"] += 1
        return client

    async def expect(self, client: socket.socket, request: bytes, reply: bytes) -> None:
        loop = asyncio.get_running_loop()
        sending = asyncio.ensure_future(loop.sock_sendall(client, request))
        data = bytearray()
        while len(data) < len(reply):
            part = await loop.sock_recv(client, min(len(reply) - len(data), 1 << 16))
            assert part, "kv closed a good connection"
            data += part
        await sending
        assert data == reply, f"a wrong reply to {request[:60]!r}"

    async def count(self, key: bytes, depth: int, rest: float) -> None:
        """Sends `depth` INCRs at a time, and checks every reply."""
        total = 0
        with await self.connect() as client:
            while self.running():
                replies = b"".join(b":%d\r\n" % (total + n + 1) for n in range(depth))
                await self.expect(client, command(b"INCR", key) * depth, replies)
                self.totals[key] = total = total + depth
                self.counts["checked replies"] += depth
                await self.pause(rest)

    async def reset(self) -> None:
        """Resets connections at any point in a request or a reply."""
        requests = command(b"GET", b"large") * 3
        while self.running():
            with await self.connect() as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.send(requests[:self.dice.randrange(len(requests))])
                await self.pause(2)
            self.counts["resets"] += 1

    async def stall(self, replies: int) -> None:
        """Asks for large replies and stops half way through a request. Goes on at the end."""
        request = command(b"GET", b"large")
        with await self.connect() as client:
            client.send(request * replies + request[:9])
            await asyncio.sleep(self.until - time.monotonic())
            await self.expect(client, request[9:], bulk(LARGE) * (replies + 1))
            self.counts["checked replies"] += replies + 1

    def report(self, stage: str) -> None:
        pages = int(Path(f"/proc/{self.kv.process.pid}/statm").read_text().split()[1])
        print(
            f"{time.monotonic() - self.began:5.0f} s  {stage:6}"
            f"  {pages * os.sysconf('SC_PAGE_SIZE') / 2**20:7.1f} MiB  {self.kv.fd_count():6} fds ",
            ", ".join(f"{count} {name}" for name, count in sorted(self.counts.items())),
            flush=True,
        )

    async def client(self, index: int) -> None:
        await self.pause(3)
        key = b"count%d" % index
        if index % 1000 == 0:
            await self.count(key, depth=2000, rest=0)
        elif index % 10 == 1:
            await self.reset()
        elif index % 10 == 2:
            await self.stall(replies=200 if index % 500 == 2 else 0)
        else:
            await self.count(key, depth=4, rest=6)

    async def run(self, connections: int) -> bool:
        fds = self.kv.fd_count()
        with await self.connect() as control:
            await self.expect(control, command(b"SET", b"large", LARGE), b"+OK\r\n")
            self.report("before")
            clients = asyncio.gather(*map(self.client, range(connections)))
            interval = (self.until - self.began) / 12
            while not (await asyncio.wait([clients], timeout=interval))[0]:
                assert time.monotonic() < self.until + PATIENCE, "a client is still waiting"
                self.report("load")
            await clients
            for key, total in self.totals.items():
                await self.expect(control, command(b"GET", key), bulk(b"%d" % total))
        for _ in range(3):
            await asyncio.sleep(2)
            self.report("after")
        left = self.kv.fd_count() - fds
        print(f"{sum(self.totals.values())} INCRs acknowledged, none lost; {left} fds left open")
        return left <= 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kv", nargs="?", type=Path, default=EXAMPLES / "kv", help="the program")
    parser.add_argument("--connections", type=int, default=10000, help="1 to 20000")
    parser.add_argument("--seconds", type=int, default=60, help="1 to 3600")
    args = parser.parse_args()
    if not (1 <= args.connections <= 20000 and 1 <= args.seconds <= 3600):
        parser.error("--connections or --seconds is out of range")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < args.connections + 100:
        parser.error(f"this process may open only {most} fds: lower --connections")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    kv = Example(args.kv.resolve(), "127.0.0.1:0")
    try:
        clean = asyncio.run(Soak(kv, args.seconds).run(args.connections))
        print(kv.stop(), end="")
    finally:
        end(kv.process)
    sys.exit(0 if clean else 1)


if __name__ == "__main__":
    main()
