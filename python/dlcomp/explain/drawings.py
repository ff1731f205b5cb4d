"""The pictures of the page, in SVG."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from xml.etree.ElementTree import Element

from dlcomp.explain.findings import Explanation, Profile, Vertex
from dlcomp.explain.markup import link_to, tag

ROW, LANE, MOST_LANES = 22, 12, 16
WIDTH, HEIGHT = 1000, 420
LEFT, RIGHT, TOP, BOTTOM = 70, WIDTH - 20, 15, HEIGHT - 45

Scale = Callable[[float], float]


def _colour(number: int) -> str:
    return f"hsl({number * 137 % 360} 55% 50%)"


def draw_graph(graph: Sequence[Vertex]) -> Element:
    """A row for each vertex, as in a log of commits: a value keeps a lane until its last use."""
    last_use = {source: row for row, vertex in enumerate(graph) for source in vertex.sources}
    lanes: list[int] = []
    busy_until: dict[int, int] = {}
    for row in range(len(graph)):
        lanes.append(next(lane for lane in count() if busy_until.get(lane, 0) <= row))
        busy_until[lanes[row]] = last_use.get(row, row)
    step = LANE * min(1, MOST_LANES / (max(lanes, default=0) + 1))
    points = [(LANE + lane * step, ROW * (row + 0.5)) for row, lane in enumerate(lanes)]
    margin = 2 * LANE + max(lanes, default=0) * step
    edges, dots, labels = [], [], []
    for row, (vertex, (x, y)) in enumerate(zip(graph, points)):
        for source in sorted(vertex.sources):
            (lane, start), bend = points[source], y - ROW * 0.8
            path = f"M{lane:.1f} {start}V{bend:.1f}Q{lane:.1f} {y} {x:.1f} {y}"
            edges.append(tag("path", d=path, stroke=_colour(lanes[source]), class_="edge"))
        dots.append(tag("circle", cx=x, cy=y, r=4, fill=_colour(lanes[row])))
        kind = tag("b", link_to(vertex.kernel, vertex.kind) if vertex.kernel else vertex.kind)
        labels.append(tag("li", kind, " ", tag("i", vertex.result), f" {vertex.detail}"))
    picture = tag("svg", *edges, *dots, width=margin, height=ROW * len(graph))
    return tag("div", picture, tag("ol", *labels), class_="graph")


def _chart(marks: list[Element], across: str, upward: str) -> Element:
    frame = tag("path", d=f"M{LEFT} {TOP}V{BOTTOM}H{RIGHT}", class_="axis")
    middle = (TOP + BOTTOM) / 2
    titles = [
        tag("text", across, x=(LEFT + RIGHT) / 2, y=HEIGHT - 6, text_anchor="middle"),
        tag("text", upward, transform=f"translate(14 {middle}) rotate(-90)", text_anchor="middle"),
    ]
    return tag("svg", *marks, frame, *titles, viewBox=f"0 0 {WIDTH} {HEIGHT}", class_="chart")


def _grid(xs: Sequence[float], x: Scale, ys: Sequence[float], y: Scale) -> list[Element]:
    marks = []
    for value in xs:
        marks.append(tag("path", d=f"M{x(value):.1f} {TOP}V{BOTTOM}", class_="grid"))
        marks.append(tag("text", f"{value:g}", x=x(value), y=BOTTOM + 16, text_anchor="middle"))
    for value in ys:
        marks.append(tag("path", d=f"M{LEFT} {y(value):.1f}H{RIGHT}", class_="grid"))
        marks.append(tag("text", f"{value:g}", x=LEFT - 6, y=y(value) + 4, text_anchor="end"))
    return marks


def _logarithmic(values: Sequence[float], start: int, end: int) -> tuple[list[float], Scale]:
    low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
    ticks = [10.0**power for power in range(low, high + 1)]
    return ticks, lambda value: start + (end - start) * (math.log10(value) - low) / (high - low)


def _linear(highest: float, start: int, end: int, least: float = 0) -> tuple[list[float], Scale]:
    power = 10.0 ** math.floor(math.log10(highest / 4))
    step = max(least, next(power * x for x in (1, 2, 5, 10) if highest / (power * x) <= 8))
    ticks = [step * number for number in range(int(highest / step) + 1)]
    return ticks, lambda value: start + (end - start) * value / highest


def draw_roofline(explanation: Explanation) -> Element:
    peak, rates = explanation.roofline.gflops, explanation.roofline.gigabytes
    costs = [cost for cost in explanation.profile.costs if cost.gflops and cost.bytes]
    ridges = [peak / rate for rate in rates.values()]
    xs, x = _logarithmic(
        [min(ridges) / 4, *ridges, *(c.operations / c.bytes for c in costs)], LEFT, RIGHT
    )
    ys, y = _logarithmic([peak / 20, peak * 1.3, *(cost.gflops for cost in costs)], BOTTOM, TOP)
    marks = _grid(xs, x, ys, y)
    for place, rate in rates.items():
        start = max(xs[0], ys[0] / rate)
        x0, y0, x1, y1 = x(start), y(start * rate), x(peak / rate), y(peak)
        marks.append(tag("path", d=f"M{x0:.1f} {y0:.1f}L{x1:.1f} {y1:.1f}H{RIGHT}", class_="roof"))
        along = f"translate({x0:.1f} {y0:.1f}) rotate({math.degrees(math.atan2(y1 - y0, x1 - x0))})"
        marks.append(tag("text", f"{place}: {rate:.0f} GB/s", x=16, y=-6, transform=along))
    marks.append(
        tag("text", f"peak: {peak:.0f} GFLOP/s", x=RIGHT, y=y(peak) - 8, text_anchor="end")
    )
    longest = max((cost.seconds for cost in costs), default=0)
    for cost in sorted(costs, key=lambda cost: -cost.seconds):
        tip = tag("title", f"{cost.call.kernel}: {cost.seconds * 1e3:.3f} ms")
        at = {"cx": x(cost.operations / cost.bytes), "cy": y(cost.gflops)}
        dot = tag("circle", tip, r=2.5 + 7 * math.sqrt(cost.seconds / longest), class_="dot", **at)
        marks.append(link_to(cost.call.kernel, dot))
    return _chart(marks, "operations per byte", "GFLOP/s")


def draw_memory(profile: Profile) -> Element:
    if not profile.workspace:
        return tag("p", "This model needs no workspace.")
    xs, x = _linear(max(len(profile.costs), 1), LEFT, RIGHT, least=1)
    ys, y = _linear(profile.workspace / 1e3, BOTTOM, TOP)
    marks = _grid(xs, x, ys, y)
    for number, (buffer, offset, size) in enumerate(profile.places):
        left, top = x(max(buffer.first_call, 0)), y((offset + size) / 1e3)
        extent = {"width": x(buffer.last_call + 1) - left, "height": y(offset / 1e3) - top}
        tip = tag("title", f"{buffer.type}: {size:,} bytes at {offset:,}")
        marks.append(
            tag("rect", tip, x=left, y=top, fill=_colour(number), class_="buffer", **extent)
        )
    return _chart(marks, "kernel, in the order of the table", "offset in the workspace, kB")
