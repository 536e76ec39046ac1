"""The kv example, under real Redis clients and raw sockets."""

import random
import re
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness import PATIENCE, Case, bulk, command, receive, wait_until

OK, NIL, PING, PONG = b"+OK\r\n", b"$-1\r\n", command(b"PING"), b"+PONG\r\n"


def random_pipeline(seed: int, length: int) -> tuple[bytes, bytes]:
    """Commands on keys of its own, and the replies of a dictionary that runs them in order."""
    dice = random.Random(seed)
    keys = [b"%d\0\r\n%d" % (seed, index) for index in range(12)]
    model: dict[bytes, int] = {}
    requests, replies = [], []
    for _ in range(length):
        verb, key = dice.choice([b"GET", b"set", b"Incr", b"DEL"]), dice.choice(keys)
        words = [verb, key]
        if verb == b"GET":
            replies.append(bulk(b"%d" % model[key]) if key in model else NIL)
        elif verb == b"set":
            model[key] = dice.randrange(-1000, 1000)
            words.append(b"%d" % model[key])
            replies.append(OK)
        elif verb == b"Incr":
            model[key] = model.get(key, 0) + 1
            replies.append(b":%d\r\n" % model[key])
        else:
            words += dice.choices(keys, k=dice.randrange(4))
            replies.append(b":%d\r\n" % sum(model.pop(k, None) is not None for k in words[1:]))
        requests.append(command(*words))
    return b"".join(requests), b"".join(replies)


def count_until_closed(client: socket.socket, key: bytes) -> int:
    """INCRs until kv hangs up. Returns how many it had answered."""
    answered = 0
    try:
        while True:
            client.sendall(command(b"INCR", key) * 8)
            expected = b"".join(b":%d\r\n" % (answered + step) for step in range(1, 9))
            reply = receive(client, len(expected))
            if not reply:
                break
            assert reply == expected, reply
            answered += 8
    except ConnectionError:
        return answered
    # The kernel resets a connection that is closed with unread input. Had kv read the last
    # requests and dropped them, no reset would come.
    poller = select.poll()
    poller.register(client, select.POLLHUP)
    assert poller.poll(PATIENCE * 1000), "a request was read but not answered"
    return answered


class Kv(Case):
    def setUp(self) -> None:
        self.kv = self.start("kv", "127.0.0.1:0", workers=3)
        self.client = self.connect(self.kv)

    def tearDown(self) -> None:
        if self.kv.process.returncode is None:
            self.client.close()
            self.kv.stop()

    def run_tool(self, tool: str, arguments: str, text: str = "") -> str:
        run = subprocess.run(
            [tool, "-h", "127.0.0.1", "-p", str(self.kv.port), *arguments.split()],
            input=text, capture_output=True, text=True, timeout=PATIENCE, check=True,
        )
        self.assertEqual(run.stderr, "")
        return run.stdout

    def test_redis_cli_gets_the_right_answers(self) -> None:
        script = 'PING\nSET a "b c"\nGET a\nINCR n\nDEL a n x\nGET a\n'
        self.assertEqual(self.run_tool("redis-cli", "", script), "PONG\nOK\nb c\n1\n2\n\n")
        self.assertIn("errors: 0, replies: 2", self.run_tool("redis-cli", "--pipe", "INCR p\n" * 2))

    def test_incrs_from_50_clients_sum_exactly_on_every_worker(self) -> None:
        self.assertNotIn("WARN", self.run_tool("redis-benchmark", "-q -n 500 -t ping,set,get"))
        self.run_tool("redis-benchmark", "-q -c 50 -n 5000 INCR one")
        self.run_tool("redis-benchmark", "-q -c 50 -n 16000 -P 16 -r 40 INCR many:__rand_int__")
        self.expect(self.client, command(b"GET", b"one"), bulk(b"5000"))
        counts = self.run_tool("redis-cli", "", "".join(f"GET many:{n:012}\n" for n in range(40)))
        self.assertEqual(sum(map(int, counts.split())), 16000)
        report = self.kv.stop()
        busy = re.findall(r"^worker (\d): [1-9]\d* connections, [1-9]\d* handoffs$", report, re.M)
        self.assertEqual(busy, ["0", "1", "2"], report)

    def test_pipelines_agree_with_a_model_however_they_are_cut(self) -> None:
        self.client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for seed, (length, piece) in enumerate([(40, 1), (400, 37), (3000, 1 << 20)]):
            requests, replies = random_pipeline(seed, length)
            for start in range(0, len(requests), piece):
                self.client.sendall(requests[start:start + piece])
            self.assertEqual(receive(self.client, len(replies)), replies)

    def test_many_keys_and_large_values_are_kept(self) -> None:
        keys = [b"key%d" % index for index in range(5000)]
        self.expect(self.client, b"".join(command(b"SET", k, k) for k in keys), OK * len(keys))
        self.expect(self.client, b"".join(b"GET %s\n" % k for k in keys), b"".join(map(bulk, keys)))
        self.expect(self.client, command(b"DEL", *keys[:1023]), b":1023\r\n")
        value = random.Random(1).randbytes(4_000_000)
        self.expect(self.client, command(b"SET", b"", value), OK)
        requests = command(b"GET", b"") + command(b"SET", b"", b"") + command(b"GET", b"")
        self.expect(self.client, requests, bulk(value) + OK + bulk(b""))

    def test_an_incr_changes_no_value_that_an_earlier_get_has_found(self) -> None:
        self.expect(self.client, b"SET n -12\n", OK)
        replies = [bulk(b"%d" % n) + b":%d\r\n:%d\r\n" % (n + 1, n + 2) for n in range(-12, 102, 2)]
        self.expect(self.client, b"GET n\nINCR n\nINCR n\n" * len(replies), b"".join(replies))

    def test_a_wrong_command_is_an_error_that_keeps_the_connection(self) -> None:
        self.expect(self.client, command(b"FLY"), b"-ERR unknown command\r\n")
        self.expect(self.client, command(b"SET", b"a"), b"-ERR wrong number of arguments\r\n")
        not_a_number = b"-ERR value is not an integer or out of range\r\n"
        for value, reply in [
            *((v, not_a_number) for v in (b"", b"1x", b" 1", b"01", b"1\0", b"%d" % 2**63)),
            (b"%d" % (2**63 - 1), b"-ERR increment or decrement would overflow\r\n"),
            (b"%d" % -(2**63), b":%d\r\n" % (1 - 2**63)),
        ]:
            self.expect(self.client, command(b"SET", b"n", value) + b"INCR n\r\n", OK + reply)
        self.expect(self.client, b"QUIT\r\nPING\r\n", OK)
        self.assertEqual(receive(self.client), b"")

    def test_a_malformed_or_oversized_request_ends_only_its_connection(self) -> None:
        for request in [
            b"*x\r\n", b"*-1\r\n", b"*1\r\n:1\r\n", b"*1\r\n$-1\r\n", b"*1\r\n+PING\r\n",
            b"*1\r\n*1\r\n", b"*1\r\nPING\r\n", b"*1\r\n$2\r\nPING\r\n", b"*1\r\n$-5\r\n",
            b"*1\r\n#t\r\n", b"*3\r\n$3\r\nGET\r\n,1.5\r\n$1\r\nk\r\n",
            b"$4\r\nPING\r\n", b"GET / HTTP/1.1\r\n", b"\0\xff\n", b'SET a "b"\r\n',
            b"*1025\r\n", b"*99999999999999999999\r\n", b"*2\r\n$3\r\nGET\r\n$4194305\r\n",
            b"x" * 20000, b"*1\r\n$" + b"0" * 5_000_000, command(b"SET", b"k", bytes(9_000_000)),
            command(b"DEL", *[bytes(1 << 20)] * 5),
        ]:
            with self.subTest(request[:30]), self.kv.connect() as client:
                client.sendall(PING + request)
                self.assertRegex(receive(client), rb"\A\+PONG\r\n-ERR [^\r\n]+\r\n\Z")
        self.expect(self.client, PING, PONG)

    def test_sigterm_under_load_answers_every_request_that_was_read(self) -> None:
        load = f"-h 127.0.0.1 -p {self.kv.port} -q -c 20 -n 5000000 -P 4 INCR load"
        self.spawn("redis-benchmark", *load.split())
        keys = [b"own%d" % index for index in range(8)]
        with ThreadPoolExecutor(len(keys)) as threads:
            counts = threads.map(count_until_closed, [self.connect(self.kv) for _ in keys], keys)
            try:
                for key in b"load", *keys:
                    wait_until(lambda: self.run_tool("redis-cli", f"GET {key.decode()}").strip())
            finally:
                self.kv.stop()
            self.assertGreater(min(counts), 0)

    def test_sigterm_delivers_replies_that_a_slow_client_has_not_taken(self) -> None:
        value = bytes(1 << 20)
        self.expect(self.client, command(b"SET", b"k", value), OK)
        self.expect(self.client, command(b"GET", b"k") * 20, b"$")
        idle = self.connect(self.kv)
        self.expect(idle, PING, PONG)
        self.kv.process.terminate()
        self.assertEqual(receive(idle), b"")
        self.assertEqual(b"$" + receive(self.client), bulk(value) * 20)
        self.client.close()
        self.assertIn("\n22 requests\n", self.kv.finish())

    def test_idle_clients_do_not_hold_up_the_exit(self) -> None:
        for _ in range(100):
            self.expect(self.connect(self.kv), PING + b"*2\r\n$3\r\nGE", PONG)
        began = time.monotonic()
        self.kv.process.terminate()
        self.assertEqual(receive(self.client), b"")
        self.kv.finish()
        self.assertLess(time.monotonic() - began, 5, "it sat out the whole grace period")
