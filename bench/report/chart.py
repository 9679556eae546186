"""A run as an SVG: for each workload, the device's time on each side."""

import math
from html import escape

from bench.report.run import LARGE, STEP_CALLS, Run

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 200, 30, 84, 14
INK, GRID = "#24292f", "#d8dee4"
MARKS = {  # a label, a radius and a colour
    "stock": ("stock", 5, "#d9730d"),
    "compiled": ("torch.compile", 3, "#8c959f"),
    "deferred": ("Surefoot, deferred mode", 4, "#1b6ec2"),
}


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, stroke: str) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1}" x2="{x2:.1f}" y2="{y2}" stroke="{stroke}"/>'


def dot(x: float, y: float, radius: int, fill: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="{radius}" fill="{fill}"/>'


def chart(run: Run) -> str:
    rows = [
        (record.name, {side: time for side in MARKS if (time := run.microseconds(record, side))})
        for record in run.of(*STEP_CALLS) + run.of(*LARGE, "segments") + run.of("everyday")
    ]
    octaves = [math.log2(time) for _, times in rows for time in times.values()] or [0]
    low, high = math.floor(min(octaves)), math.floor(max(octaves)) + 1
    bottom = TOP + ROW * len(rows)

    def x_of(time: float) -> float:
        return LEFT + (math.log2(time) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + 10}" fill="white"/>',
        text(12, 20, f"Microseconds on the device. {run.caption}."),
    ]
    for i, (label, radius, fill) in enumerate(MARKS.values()):
        shapes += [dot(18 + 120 * i, 40, radius, fill), text(28 + 120 * i, 44, label)]
    for time in (2**octave for octave in range(low, high + 1)):
        shapes.append(line(x_of(time), TOP - 12, x_of(time), bottom, GRID))
        shapes.append(text(x_of(time), TOP - 18, f"{time:g}", "middle"))
    for i, (name, times) in enumerate(rows):
        y, places = TOP + ROW * i, {side: x_of(time) for side, time in times.items()}
        shapes.append(text(LEFT - 8, y + 4, name, "end"))
        shapes.append(line(LEFT, y, max(places.values()), y, GRID))
        shapes += [dot(x, y, *MARKS[side][1:]) for side, x in places.items()]
    size = f'width="{WIDTH}" height="{bottom + 10}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, *shapes, "</svg>\n"])
