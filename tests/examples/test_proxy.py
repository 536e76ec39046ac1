"""The proxy example, between two sockets of the test's own."""

import random
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness import EXAMPLES, PATIENCE, Case, receive, wait_until


class Proxy(Case):
    def open_proxy(self, idle_ms: int = 600000) -> None:
        self.upstream = self.keep(socket.create_server(("127.0.0.1", 0)))
        address = f"127.0.0.1:{self.upstream.getsockname()[1]}"
        self.proxy = self.start("proxy", address, "127.0.0.1:0", str(idle_ms))

    def link(self) -> tuple[socket.socket, socket.socket]:
        return self.connect(self.proxy), self.keep(self.upstream.accept()[0])

    def passes(self, source: socket.socket, sink: socket.socket) -> None:
        source.sendall(b"x")
        self.assertEqual(receive(sink, 1), b"x")

    def test_large_streams_pass_both_ways_at_once(self) -> None:
        self.open_proxy()
        ends = self.link()
        data = [random.Random(seed).randbytes(8 << 20) for seed in range(2)]
        with ThreadPoolExecutor(2) as threads:
            threads.map(socket.socket.sendall, ends, data)
            self.assertTrue(receive(ends[1], len(data[0])) == data[0])
            self.assertTrue(receive(ends[0], len(data[1])) == data[1])

    def test_a_half_close_from_either_side_leaves_the_other_direction_open(self) -> None:
        self.open_proxy()
        for first, second in self.link(), self.link()[::-1]:
            first.sendall(b"question")
            first.shutdown(socket.SHUT_WR)
            self.assertEqual(receive(second), b"question")
            second.sendall(b"answer")
            second.close()
            self.assertEqual(receive(first), b"answer")
        self.proxy.stop()

    def test_a_silent_link_is_closed_and_its_fds_are_freed(self) -> None:
        self.open_proxy(idle_ms=100)
        fds, began = self.proxy.fd_count(), time.monotonic()
        for end in self.link():
            self.assertEqual(receive(end), b"")
        self.assertGreaterEqual(time.monotonic() - began, 0.1)
        wait_until(lambda: self.proxy.fd_count() <= fds)

    def test_traffic_in_one_direction_keeps_both_alive(self) -> None:
        self.open_proxy(idle_ms=1000)
        client, server = self.link()
        until = time.monotonic() + 1.2
        while time.monotonic() < until:
            self.passes(server, client)
            time.sleep(0.01)
        self.passes(client, server)

    def test_without_an_upstream_only_the_client_is_closed(self) -> None:
        self.upstream = self.keep(socket.socket())
        self.upstream.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{self.upstream.getsockname()[1]}"
        self.proxy = self.start("proxy", address, "127.0.0.1:0")
        self.assertEqual(receive(self.connect(self.proxy)), b"")
        self.upstream.listen()
        self.passes(*self.link())

    def test_a_mistyped_address_ends_it_with_the_right_forms(self) -> None:
        words = [str(EXAMPLES / "proxy"), "127.0.0.1:0", "0"]
        run = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual((run.returncode, run.stdout), (1, ""))
        self.assertIn("cannot listen on 0: an address is HOST:PORT", run.stderr)

    def test_sigterm_closes_the_listener_and_lets_a_link_finish(self) -> None:
        self.open_proxy()
        client, server = self.link()
        self.passes(client, server)
        fds = self.proxy.fd_count()
        self.proxy.process.terminate()
        wait_until(lambda: self.proxy.fd_count() < fds)
        self.passes(client, server)
        self.passes(server, client)
        client.close()
        server.close()
        self.proxy.finish()
