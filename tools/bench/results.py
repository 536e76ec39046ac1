"""The rounds' figures, their medians and ratios, and the tables that show them."""
import statistics
import textwrap
from dataclasses import dataclass, field

from drivers import Metrics
from plan import NAMES, Figure, Goal, Group, Workload
from workloads import GROUPS

HEADER = ["Workload", "Unit", "copool", "Beside (copool ÷ it)", "Goal"]


@dataclass
class Result:
    workload: Workload
    rounds: dict[str, dict[int, Metrics]] = field(default_factory=dict)  # by program and turn
    errors: dict[str, str] = field(default_factory=dict)

    def samples(self, program: str, figure: Figure) -> dict[int, float]:
        rounds = {} if program in self.errors else self.rounds.get(program, {})
        return {turn: metrics[figure.metric] for turn, metrics in rounds.items()
                if figure.metric in metrics}

    def median(self, program: str, figure: Figure) -> float | None:
        samples = self.samples(program, figure)
        return statistics.median(samples.values()) if samples else None

    def ratio(self, peer: str, figure: Figure) -> float | None:
        """copool's figure over the peer's, turn by turn, so that the machine's drift cancels."""
        ours, theirs = self.samples(self.workload.ours, figure), self.samples(peer, figure)
        pairs = [(ours[turn], theirs[turn]) for turn in ours.keys() & theirs.keys()]
        if not pairs or figure.metric == "added" or any(min(pair) <= 0 for pair in pairs):
            return None
        return statistics.median(left / right for left, right in pairs)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cell(result: Result, figure: Figure, program: str) -> str:
    median = result.median(program, figure)
    if median is None:
        return "failed" if program in result.errors else ""
    ratio = None if program == result.workload.ours else result.ratio(program, figure)
    return number(median) + (f" ({number(ratio)})" if ratio else "")


def verdict(result: Result, figure: Figure, goal: Goal, others: list[Result]) -> str:
    ours = result.workload.ours
    value = result.ratio(goal.peer, figure) if goal.peer else result.median(ours, figure)
    limit = goal.limit
    base = f" × {NAMES[goal.peer]}" if goal.peer else ""
    if goal.workload:
        bases = [sample for other in others if other.workload.name == goal.workload
                 for sample in other.samples(ours, figure).values()]
        if not bases:
            return f"not measured without {goal.workload}"
        limit *= max(bases)
        base = f", from {goal.workload}"
    word = "not measured" if value is None else "met" if value <= limit else "MISSED"
    return f"≤ {number(limit)}{base}: {word}"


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


def wrapped(text: str) -> str:
    return "\n\n".join(textwrap.fill(paragraph, 100, break_on_hyphens=False)
                       for paragraph in text.split("\n\n"))


def description(workload: Workload) -> str:
    repeats = f". {workload.repeats} times the rounds for the goal" if workload.repeats > 1 else ""
    return workload.text + (". One round" if workload.once else "") + repeats


def as_markdown(results: list[Result]) -> str:
    blocks = []
    for group in GROUPS.values():
        key = [["Workload", "What it does"]]
        key += [[workload.name, description(workload)] for workload in group.workloads]
        blocks += [f"## {group.title}", wrapped(group.note),
                   markdown_table(table(results, group)), markdown_table(key)]
    return "\n\n".join(filter(None, blocks))
