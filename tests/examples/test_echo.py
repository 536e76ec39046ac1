"""The echo example."""

import os
import subprocess

from harness import EXAMPLES, PATIENCE, Case, receive


class Echo(Case):
    def test_each_client_gets_its_own_bytes_back(self) -> None:
        echo = self.start("echo", "127.0.0.1:0")
        clients = {self.connect(echo): os.urandom(20000) for _ in range(20)}
        for client, data in clients.items():
            client.sendall(data)
            client.shutdown(1)
        for client, data in clients.items():
            self.assertEqual(receive(client), data)

    def test_a_bad_address_ends_it_with_the_cause(self) -> None:
        taken = self.start("echo", "127.0.0.1:0").port
        for address, cause in ("7000", "Invalid argument"), (f"127.0.0.1:{taken}", "in use"):
            run = subprocess.run(
                [EXAMPLES / "echo", address], capture_output=True, text=True, timeout=PATIENCE
            )
            self.assertEqual((run.returncode, run.stdout), (1, ""))
            self.assertIn(cause, run.stderr)

    def test_it_compiles_as_c11_and_as_cxx20(self) -> None:
        top = os.environ["top_srcdir"]
        for compiler, language in ("CC", "-xc -std=c11"), ("CXX", "-xc++ -std=c++20"):
            words = f"{os.environ[compiler]} {language} -Wall -Wextra -pedantic -Werror".split()
            source = f"{top}/tools/examples/echo.c"
            subprocess.run([*words, "-fsyntax-only", f"-I{top}/include", source], check=True)
