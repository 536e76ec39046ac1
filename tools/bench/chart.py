"""The README's chart: a bar for each goal that names a peer, on a logarithmic scale."""
import math
from html import escape

from plan import NAMES
from results import Result, number

WIDTH, LEFT, RIGHT, TOP, ROW = 860, 270, 640, 76, 24
STYLE = """
text { font: 13px sans-serif; fill: #1f2328 }
.page { fill: #ffffff } .grid { stroke: #d1d9e0 } .mark { stroke: #1f2328; stroke-width: 2 }
.win { fill: #2f81f7 } .loss { fill: #e16f24 } .bold { font-weight: bold }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .grid { stroke: #3d444d } .mark { stroke: #e6edf3 }
}
"""


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    style = ' class="bold"' if bold else ""
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, style: str) -> str:
    return f'<line x1="{x:.0f}" x2="{x:.0f}" y1="{top:.0f}" y2="{bottom:.0f}" class="{style}"/>'


def draw(results: list[Result], caption: str) -> str:
    bars = [(f"{result.workload.name}, {figure.unit}, vs {NAMES[goal.peer]}", ratio, goal.limit)
            for result in results for figure in result.workload.figures for goal in figure.goals
            if (ratio := result.ratio(goal.peer, figure))]
    powers = [-math.log2(value) for _, ratio, limit in bars for value in (ratio, limit)]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    bottom = TOP + ROW * len(bars)

    def x(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (-math.log2(ratio) - low) / (high - low)

    parts = [f'<rect width="{WIDTH}" height="{bottom + 56}" rx="6" class="page"/>',
             text(16, 26, "copool beside its peers", bold=True),
             text(16, 46, "Right of 1× copool costs less than the peer, left of it more."
                  " The upright mark is the goal.")]
    for power in range(low, high + 1):
        parts += [upright(x(2.0 ** -power), TOP - 6, bottom, "grid"),
                  text(x(2.0 ** -power), bottom + 16, f"{2 ** abs(power)}×", "middle")]
    for index, (label, ratio, limit) in enumerate(bars):
        y = TOP + ROW * index
        start, end = sorted((x(1), x(ratio)))
        outcome = f"{number(1 / ratio)}× less" if ratio < 1 else f"{number(ratio)}× more"
        parts += [text(LEFT - 14, y + 13, label, "end"),
                  f'<rect x="{start:.1f}" y="{y + 1}" width="{end - start:.1f}" height="15"'
                  f' class="{"win" if ratio < 1 else "loss"}"/>',
                  upright(x(limit), y - 1, y + 18, "mark"), text(RIGHT + 18, y + 13, outcome),
                  text(RIGHT + 112, y + 13, "goal met" if ratio <= limit else "goal missed",
                       bold=ratio > limit)]
    parts.append(text(16, bottom + 42, caption))
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}"'
                      f' height="{bottom + 56}" viewBox="0 0 {WIDTH} {bottom + 56}" role="img">',
                      "<title>copool beside its peers</title>", f"<style>{STYLE}</style>",
                      *parts, "</svg>\n"])
