"""The rounds' figures, their medians and ratios, and the tables that show them."""
import statistics
from dataclasses import dataclass, field

from drivers import Metrics
from workloads import GROUPS, NAMES, Figure, Goal, Group, Workload

HEADER = ["Workload", "Unit", "copool", "Beside (copool ÷ it)", "Goal"]


@dataclass
class Result:
    workload: Workload
    rounds: dict[str, list[Metrics]] = field(default_factory=dict)  # by program
    errors: dict[str, str] = field(default_factory=dict)

    def samples(self, program: str, figure: Figure) -> list[float]:
        rounds = [] if program in self.errors else self.rounds.get(program, [])
        return [metrics[figure.metric] for metrics in rounds if figure.metric in metrics]

    def median(self, program: str, figure: Figure) -> float | None:
        samples = self.samples(program, figure)
        return statistics.median(samples) if samples else None

    def ratio(self, peer: str, figure: Figure) -> float | None:
        """copool's figure over the peer's, round by round, so that the machine's drift cancels."""
        pairs = list(zip(self.samples(self.workload.ours, figure), self.samples(peer, figure)))
        if not pairs or figure.metric == "added" or any(min(pair) <= 0 for pair in pairs):
            return None
        return statistics.median(ours / theirs for ours, theirs in pairs)

    def met(self, figure: Figure, goal: Goal, others: list["Result"]) -> bool | None:
        ours = self.workload.ours
        value = self.ratio(goal.peer, figure) if goal.peer else self.median(ours, figure)
        bases = {other.workload.name: other.median(ours, figure) for other in others}
        base = bases.get(goal.workload) if goal.workload else 1
        return None if value is None or base is None else value <= goal.limit * base


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cell(result: Result, figure: Figure, program: str) -> str:
    median = result.median(program, figure)
    if median is None:
        return "failed" if program in result.errors else ""
    ratio = None if program == result.workload.ours else result.ratio(program, figure)
    return number(median) + (f" ({number(ratio)})" if ratio else "")


def verdict(result: Result, figure: Figure, goal: Goal, others: list[Result]) -> str:
    word = {True: "met", False: "MISSED", None: "not measured"}[result.met(figure, goal, others)]
    base = NAMES[goal.peer] if goal.peer else goal.workload
    return f"≤ {number(goal.limit)}{' × ' + base if base else ''}: {word}"


def row(result: Result, figure: Figure, others: list[Result]) -> list[str]:
    ours, *peers = result.workload.sizes
    beside = [f"{NAMES[peer]} {text}" for peer in peers if (text := cell(result, figure, peer))]
    verdicts = [verdict(result, figure, goal, others) for goal in figure.goals]
    return [result.workload.name, figure.unit, cell(result, figure, ours) or "skipped",
            "; ".join(beside), "; ".join(verdicts)]


def table(results: list[Result], group: Group) -> list[list[str]]:
    rows = [row(result, figure, results) for result in results
            if result.workload in group.workloads for figure in result.workload.figures]
    width = len(HEADER) if any(cells[-1] for cells in rows) else len(HEADER) - 1
    return [cells[:width] for cells in [HEADER, *rows]] if rows else []


def as_text(results: list[Result]) -> str:
    lines = []
    for group in GROUPS.values():
        if rows := table(results, group):
            widths = [max(map(len, column)) for column in zip(*rows)]
            lines += ["", group.title]
            lines += ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]
    return "\n".join(lines)


def markdown_table(rows: list[list[str]]) -> str:
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows).replace("MISSED", "**missed**")


def as_markdown(results: list[Result]) -> str:
    blocks = []
    for group in GROUPS.values():
        key = [["Workload", "What it does"]]
        key += [[workload.name, workload.text + (". One round" if workload.once else "")]
                for workload in group.workloads]
        blocks += [f"## {group.title}", group.note, markdown_table(table(results, group)),
                   markdown_table(key)]
    return "\n\n".join(filter(None, blocks))
