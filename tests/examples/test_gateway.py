"""The gateway example, on one worker, against a real redis-server and a local HTTP server."""

import signal
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import PATIENCE, Case, receive, wait_until

TOGETHER = 20


class Origin(ThreadingHTTPServer):
    request_queue_size = 2 * TOGETHER

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Page)
        self.paths: list[str] = []
        self.meeting = threading.Barrier(TOGETHER, timeout=PATIENCE)


class Page(BaseHTTPRequestHandler):
    server: Origin

    def do_GET(self) -> None:
        self.server.paths.append(self.path)
        if self.path == "/stuck":
            self.rfile.read()
            return
        if self.path.startswith("/meet"):
            self.server.meeting.wait()
        body = b"page\0" + self.path.encode()
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(body) + (self.path == "/cut")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Gateway(Case):
    def open_gateway(self, deadline_ms: int = 600000) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = f"{folder.name}/redis"
        self.redis = self.spawn(
            "redis-server", "--port", "0", "--unixsocket", path, "--save", "", "--dir", folder.name
        )
        probe = self.keep(socket.socket(socket.AF_UNIX))
        wait_until(lambda: probe.connect_ex(path) == 0)

        self.origin = Origin()
        threading.Thread(target=self.origin.serve_forever, args=[0.01]).start()
        self.addCleanup(self.origin.server_close)
        self.addCleanup(self.origin.shutdown)
        url = f"http://127.0.0.1:{self.origin.server_port}/"
        self.gateway = self.start(
            "gateway", f"unix:{path}", url, "127.0.0.1:0", str(deadline_ms), workers=1
        )

    def get(self, path: str) -> tuple[int, bytes]:
        connection = HTTPConnection("127.0.0.1", self.gateway.port, PATIENCE)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def test_only_whole_pages_are_cached(self) -> None:
        self.open_gateway()
        for _ in range(2):
            self.assertEqual(self.get("/a%25s?b"), (200, b"page\0/a%25s?b"))
            self.assertEqual(self.get("/missing"), (404, b"page\0/missing"))
            self.assertEqual(self.get("/cut"), (502, b""))
        self.assertEqual(self.origin.paths, ["/a%25s?b", *["/missing", "/cut"] * 2])
        self.gateway.stop()

    def test_dots_that_lead_nowhere_are_passed_on(self) -> None:
        self.open_gateway()
        for path in "/a..b", "/find?name=a%2Eb&in=/..":
            self.assertEqual(self.get(path), (200, b"page\0" + path.encode()))

    def test_slow_requests_overlap_on_one_worker(self) -> None:
        self.open_gateway()
        paths = [f"/meet{index}" for index in range(TOGETHER)]
        with ThreadPoolExecutor(TOGETHER) as threads:
            pages = list(threads.map(self.get, paths))
        self.assertEqual(pages, [(200, b"page\0" + path.encode()) for path in paths])

    def test_the_deadline_cuts_libcurl_and_hiredis_short(self) -> None:
        self.open_gateway(deadline_ms=400)
        self.assertEqual(self.get("/stuck"), (504, b""))
        self.redis.send_signal(signal.SIGSTOP)
        self.assertEqual(self.get("/a"), (504, b""))
        self.assertNotIn("/a", self.origin.paths)
        self.gateway.stop()

    def test_without_redis_it_still_answers(self) -> None:
        self.open_gateway()
        self.redis.kill()
        self.redis.communicate()
        self.assertEqual(self.get("/a"), (200, b"page\0/a"))

    def test_a_bad_request_never_reaches_the_origin(self) -> None:
        self.open_gateway()
        climbs = b"/../a", b"/%2E./a", b"/a%2f..%2f..%2fb", b"/a\\..\\..\\b", b"/%00/.%2e/.."
        for line in b"POST / HTTP/1.1", b"GET a HTTP/1.1", *(b"GET " + path for path in climbs):
            client = self.connect(self.gateway)
            client.sendall(line + b"\r\n\r\n")
            self.assertEqual(receive(client, 12), b"HTTP/1.1 400")
        self.assertEqual(self.origin.paths, [])
