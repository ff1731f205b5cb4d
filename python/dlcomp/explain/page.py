"""An explanation as one HTML page, which has no script and loads nothing."""

from collections import defaultdict
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from dlcomp.explain import drawings
from dlcomp.explain.findings import Explanation, Vertex
from dlcomp.explain.markup import link_to, tag
from dlcomp.explain.reports import COLUMNS, figures, summary


def as_page(explanation: Explanation) -> str:
    sections = {
        "Kernels": [_table(explanation)],
        "Graph": [
            tag(
                "div",
                _graph("Before fusion: the model's nodes", explanation.compiled.before),
                _graph("After fusion: the kernels", explanation.compiled.after),
                class_="pair",
            )
        ],
        "Roofline": [
            tag("p", "Each dot is a kernel, and grows with its time. The roofs were measured."),
            drawings.draw_roofline(explanation),
        ],
        "Memory": [
            tag(
                "p", "Each box is a buffer, from the kernel that writes it to the last to read it."
            ),
            drawings.draw_memory(explanation.profile),
        ],
        "Code": _listings(explanation),
    }
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", f"{explanation.title} - dlcomp explain"),
        tag("style", resources.files(__package__).joinpath("page.css").read_text()),
    )
    body = tag(
        "body",
        tag("h1", explanation.title),
        tag("ul", *(tag("li", line) for line in summary(explanation))),
        tag("nav", *(tag("a", title, href=f"#{title.lower()}") for title in sections)),
        *(tag("section", tag("h2", x), *parts, id=x.lower()) for x, parts in sections.items()),
    )
    html = tostring(tag("html", head, body, lang="en"), encoding="unicode", method="html")
    return f"<!DOCTYPE html>\n{html}\n"


def _table(explanation: Explanation) -> Element:
    costs = explanation.profile.costs
    longest = max((cost.seconds for cost in costs), default=0) or 1
    rows = [tag("tr", *(tag("th", title) for title in ("#", *COLUMNS, "kernel", "nodes")))]
    for number, cost in enumerate(costs):
        time, *others = figures(explanation, cost)
        cells = [
            tag("td", str(number)),
            tag("td", time, class_="bar", style=f"--share: {cost.seconds / longest:.0%}"),
            *(tag("td", figure) for figure in others),
            tag("td", link_to(cost.call.kernel, cost.call.kernel)),
            tag("td", ", ".join(map(str, cost.call.nodes))),
        ]
        rows.append(tag("tr", *cells))
    return tag("div", tag("table", *rows), class_="scroll")


def _graph(title: str, graph: list[Vertex]) -> Element:
    return tag("div", tag("h3", title), drawings.draw_graph(graph))


def _listings(explanation: Explanation) -> list[Element]:
    """The kernel that takes longest comes first."""
    seconds: dict[str, float] = defaultdict(float)
    for cost in explanation.profile.costs:
        seconds[cost.call.kernel] += cost.seconds
    listings = explanation.compiled.listings
    return [
        tag(
            "div",
            tag("h3", f"{kernel} ", tag("i", f"{seconds[kernel] * 1e3:.3f} ms in all")),
            *(
                tag("details", tag("summary", x), tag("pre", listings[kernel][x]))
                for x in listings[kernel]
            ),
            id=f"kernel-{kernel}",
            class_="kernel",
        )
        for kernel in sorted(listings, key=lambda kernel: (-seconds[kernel], kernel))
    ]
