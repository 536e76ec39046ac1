"""Writes a run's figures into the manual."""
import os
import platform
import re
from pathlib import Path

import chart
from programs import ROOT, Failed, compiler, output
from results import Result, as_markdown, wrapped

PAGE = ROOT / "docs" / "performance.md"
BEGIN, END = "<!-- bench:begin -->", "<!-- bench:end -->"


def surroundings() -> tuple[str, str]:
    """The page's text before and after the part that is generated."""
    before, _, rest = PAGE.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise Failed(f"{PAGE} needs the lines {BEGIN} and {END}")
    return before, after


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    kernel = ".".join(re.findall(r"\d+", platform.release())[:2])
    return (f"{model[1] if model else platform.machine()}, {os.cpu_count()}"
            f"{' virtual' if 'hypervisor' in cpuinfo else ''} CPUs, Linux {kernel}")


def write(results: list[Result], versions: list[str], rounds: int) -> None:
    software = ", ".join([output(*compiler(), "--version").splitlines()[0], *versions])
    method = wrapped(
        f"Measured by `tools/dev bench --rounds {rounds} --write` on {machine()}, with {software}."
        " copool is the installed shared library with default settings. Lower is better. A figure"
        " is the median of the interleaved rounds. The ratio in brackets is the median, over those"
        " rounds, of copool's figure divided by the peer's: above 1, copool loses.")
    before, after = surroundings()
    PAGE.write_text(f"{before}{BEGIN}\n\n{method}\n\n{as_markdown(results)}\n\n{END}{after}")
    PAGE.with_suffix(".svg").write_text(chart.draw(results, machine()))
