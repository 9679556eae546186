"""The benchmark's results as an SVG: for each workload, stock and Surefoot above the floor."""

from __future__ import annotations

import math
from html import escape

from .bench_results import Results

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 200, 30, 84, 18
STOCK, SUREFOOT, INK, GRID = "#d9730d", "#1b6ec2", "#24292f", "#d8dee4"


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, stroke: str) -> str:
    return f'<line x1="{x1:.1f}" y1="{y1}" x2="{x2:.1f}" y2="{y2}" stroke="{stroke}"/>'


def dot(x: float, y: float, radius: int, fill: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="{radius}" fill="{fill}"/>'


def chart(results: Results) -> str:
    points = [
        (row.name, results.over_floor(row, "stock"), results.over_floor(row, "deferred"))
        for row in results.workloads
    ]
    octaves = [math.log2(value) for _, *values in points for value in values]
    low, high = min([0, *octaves]) - 0.25, math.ceil(max([1, *octaves]))
    bottom = TOP + ROW * len(points)

    def x_of(value: float) -> float:
        return LEFT + (math.log2(value) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    quantity = "Cost" if results.method == "counted" else "Time"
    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + 10}" fill="white"/>',
        text(12, 20, f"{quantity} as a multiple of the floor; lower is better. {results.caption}."),
        dot(18, 40, 5, STOCK),
        text(28, 44, "stock"),
        dot(88, 40, 4, SUREFOOT),
        text(98, 44, "Surefoot, deferred mode"),
    ]
    for octave in range(high + 1):
        x = x_of(2**octave)
        shapes.append(line(x, TOP - 12, x, bottom, GRID if octave else INK))
        shapes.append(text(x, TOP - 18, str(2**octave) if octave else "floor", "middle"))
    for i, (name, stock, ours) in enumerate(points):
        y = TOP + ROW * i
        shapes.append(text(LEFT - 8, y + 4, name, "end"))
        shapes.append(line(x_of(ours), y, x_of(stock), y, "#8c959f"))
        shapes += [dot(x_of(stock), y, 5, STOCK), dot(x_of(ours), y, 4, SUREFOOT)]
    size = f'width="{WIDTH}" height="{bottom + 10}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, *shapes, "</svg>\n"])
