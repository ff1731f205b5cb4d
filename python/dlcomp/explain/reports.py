"""An explanation as a table, as JSON, and as a Chrome trace."""

from typing import Any

from dlcomp.explain.findings import Cost, Explanation

COLUMNS = ("ms", "of run", "calls", "GFLOP/s", "of peak")


def figures(explanation: Explanation, cost: Cost) -> list[str]:
    """One for each of `COLUMNS`."""
    rates = [f"{cost.gflops:.1f}", f"{cost.gflops / explanation.roofline.gflops:.0%}"]
    share = cost.seconds / explanation.profile.seconds
    times = [f"{cost.seconds * 1e3:.3f}", f"{share:.1%}", str(cost.count)]
    return times + (rates if cost.operations else ["-", "-"])


def summary(explanation: Explanation) -> list[str]:
    profile, peak = explanation.profile, explanation.roofline.gflops
    rate = sum(cost.operations for cost in profile.costs) / profile.seconds / 1e9
    distinct = {cost.call.kernel for cost in profile.costs}
    return [
        f"a run takes {profile.seconds * 1e3:.3f} ms (the median of {profile.runs}; "
        f"threads: {explanation.threads})",
        f"kernels: {len(profile.costs)}, of which {len(distinct)} distinct; "
        f"workspace: {profile.workspace / 1e6:.2f} MB",
        f"{rate:.1f} GFLOP/s, {rate / peak:.0%} of this machine's float32 peak of {peak:.0f}",
        *[f"only a run's first {len(profile.timeline)} calls are counted"]
        * (not profile.is_complete),
    ]


def printable(text: str) -> str:
    """A model's names must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_table(explanation: Explanation, slowest_first: bool) -> list[str]:
    costs = explanation.profile.costs
    lines = [f"{''.join(f'{title:>9}' for title in COLUMNS)}  kernel: nodes"]
    for cost in sorted(costs, key=lambda cost: -cost.seconds) if slowest_first else costs:
        cells = "".join(f"{figure:>9}" for figure in figures(explanation, cost))
        nodes = printable(", ".join(map(str, cost.call.nodes)))
        lines.append(f"{cells}  {cost.call.kernel}: {nodes}".removesuffix(": "))
    return [*lines, "", *summary(explanation)]


def as_json(explanation: Explanation) -> dict[str, Any]:
    profile, peak = explanation.profile, explanation.roofline.gflops
    return {
        "median_ms": profile.seconds * 1e3,
        "threads": explanation.threads,
        "peak_gflops": peak,
        "workspace_bytes": profile.workspace,
        "complete": profile.is_complete,
        "kernels": [
            {
                "name": cost.call.kernel,
                "nodes": [node._asdict() for node in cost.call.nodes],
                "calls": cost.count,
                "ms": cost.seconds * 1e3,
                "operations": round(cost.operations),
                "bytes": round(cost.bytes),
                "gflops": cost.gflops,
                "share_of_peak": cost.gflops / peak,
            }
            for cost in profile.costs
        ],
    }


def as_trace(explanation: Explanation) -> dict[str, Any]:
    place = {"pid": 1, "tid": 1}
    title = {"ph": "M", "name": "process_name", "args": {"name": explanation.title}, **place}
    events = [
        {
            "ph": "X",
            "cat": "kernel",
            "name": call.kernel,
            "ts": span.start * 1e6,
            "dur": span.seconds * 1e6,
            "args": {"nodes": [*map(str, call.nodes)]},
            **place,
        }
        for span in explanation.profile.timeline
        for call in [explanation.compiled.calls[span.call]]
    ]
    return {"traceEvents": [title, *events]}
