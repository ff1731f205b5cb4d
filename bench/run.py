"""Times dlcomp beside ONNX Runtime and OpenVINO. Exits with 1 if an output is wrong."""

import argparse
import json
import statistics
import sys
from pathlib import Path

from dlcomp import DlcompError
from models import MODELS
from suites import SUITES, Row, Settings


def with_means(rows: list[Row]) -> list[Row]:
    """Adds the geometric mean of each ratio, for each thread count."""
    ratios = [key for key in rows[0] if key.startswith("×")]
    means: list[Row] = []
    for threads in dict.fromkeys(row["threads"] for row in rows if ratios):
        alike = [row for row in rows if row["threads"] == threads]
        mean = {key: statistics.geometric_mean(float(x[key]) for x in alike) for key in ratios}
        means.append({"model": "geometric mean", "threads": threads, **mean})
    return rows + means


def cell(key: str, value: object) -> str:
    if not isinstance(value, float):
        return "NO" if value is False else "yes" if value is True else str(value)
    if "share" in key:
        return f"{value:.0%}"
    return f"{value:.1e}" if "error" in key or "distance" in key else f"{value:.2f}"


def markdown(rows: list[Row]) -> str:
    keys = list(rows[0])
    lines = [keys, ["---"] + ["--:"] * (len(keys) - 1)]
    lines += [[cell(key, row.get(key, "")) for key in keys] for row in with_means(rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    counts = list(dict.fromkeys(row["threads"] for row in rows))
    figure = Figure(figsize=(4.5 * len(counts), 4), layout="constrained")
    for axes, threads in zip(figure.subplots(1, len(counts), squeeze=False)[0], counts):
        alike = [row for row in rows if row["threads"] == threads]
        for number, engine in enumerate(("dlcomp", "openvino", "onnxruntime")):
            speeds = [float(row["onnxruntime ms"]) / float(row[f"{engine} ms"]) for row in alike]
            axes.barh([4 * i + number for i in range(len(alike))], speeds, 1, label=engine)
        axes.set_yticks([4 * i + 1 for i in range(len(alike))], [str(x["model"]) for x in alike])
        axes.set(title=f"threads: {threads}", xlabel="speed, relative to ONNX Runtime")
        axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2])
    parser.add_argument("--rounds", type=positive, default=16)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each engine in a round")
    parser.add_argument("--chart", type=Path, help="where to draw the float32 results")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    settings = Settings(options.models, options.threads, options.rounds, options.seconds)
    tables = {}
    for name in options.suites:
        tables[name] = rows = list(SUITES[name](settings))
        if rows and not options.json:
            print(f"{name}\n\n{markdown(rows)}\n", flush=True)
    if options.json:
        print(json.dumps(tables, indent=2))
    if options.chart and tables.get("float32"):
        draw(tables["float32"], options.chart)
    return int(any(row.get("right") is False for rows in tables.values() for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except DlcompError as error:
        sys.exit(f"error: {error}")
