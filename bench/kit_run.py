"""Checks dlcomp's GPU code, times it beside PyTorch, and writes report.json and tuning.jsonl.

It needs only this folder, NumPy, PyTorch and NVIDIA's driver.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from kit_cases import cases

KIT = Path(__file__).parent
SECONDS, SECONDS_FOR_A_CASE = 450, 120
LEAST_GAIN = 1.03
"""A schedule that is faster by less may be so by chance."""


def _measure_here(name: str, folder: Path, is_emulated: bool) -> None:
    from kit_device import measure

    files = sorted(folder.glob(f"{name}.*.xz"))
    for facts in measure(cases(is_emulated)[name], files, is_emulated):
        print(json.dumps(facts), flush=True)


def _measure_apart(name: str, seconds: float) -> dict[str, Any]:
    """What it has printed counts, even if it then crashes or hangs."""
    if seconds <= 0:
        return {"failure": "there was no time left"}
    command = [sys.executable, __file__, *sys.argv[1:], "--one", name]
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1"}  # A cached module has no log.
    try:
        done: Any = subprocess.run(
            command, capture_output=True, timeout=seconds, check=False, env=environment
        )
        failure = done.returncode and f"exit status {done.returncode}"
    except subprocess.TimeoutExpired as expired:
        done, failure = expired, f"stopped after {seconds:.0f} s"
    facts = {"messages": (done.stderr or b"").decode(errors="replace")[-4000:]}
    for line in (done.stdout or b"").splitlines(keepends=True):
        facts |= json.loads(line) if line.startswith(b"{") and line.endswith(b"}\n") else {}
    return facts | ({"failure": failure} if failure else {})


def _verdict(facts: dict[str, Any], schedules: list[dict[str, Any]], target: str) -> dict[str, Any]:
    """A line of a tuning log: for each kernel the fastest schedule whose model was right."""
    usual, winners = facts["variants"][0]["kernel_ms"], {}
    best = dict(usual)
    for variant, chosen in zip(facts["variants"], schedules):
        for name, winner in chosen.items() if variant["is_right"] else ():
            if (taken := variant["kernel_ms"][name]) < min(best[name], usual[name] / LEAST_GAIN):
                best[name], winners[name] = taken, winner
    head = {"format": "dlcomp.tuning", "version": 1, "kind": "verdict", "target": target}
    head |= {"cpu": facts["device"], "threads": 1, "time": time.time()}
    return head | {"winners": winners, "speedup": sum(usual.values()) / sum(best.values())}


def _row(name: str, facts: dict[str, Any]) -> str:
    outcome = facts.get("failure") or ("right" if facts["is_right"] else "WRONG")
    kernels = sum(facts.get("variants", [{}])[0].get("kernel_ms", {}).values())
    known = facts | ({"kernels_ms": kernels} if kernels else {})
    cells = [
        " / ".join(format(known.get(x + name, float("nan")), style) for x in ("", "pytorch_"))
        for name, style in (("error", ".0e"), ("kernels_ms", ".3f"), ("call_ms", ".3f"))
    ]
    return f"| {name} | {outcome} | {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emulator", action="store_true", help="at small sizes, with no GPU")
    parser.add_argument("--out", type=Path, default=KIT, help="the folder for the two files")
    parser.add_argument("--cases", nargs="+", choices=list(cases(True)), help="by default, all")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not (folder := KIT / ("emulator" if options.emulator else "device")).is_dir():
        parser.error(f"there is no {folder}: run a kit that `bench/gpu.py prepare` has written")
    if options.one:
        _measure_here(options.one, folder, options.emulator)
        return 0
    deadline, prepared = time.monotonic() + SECONDS, json.loads((folder / "cases.json").read_text())
    report, verdicts = {}, []
    options.out.mkdir(parents=True, exist_ok=True)
    print("Each figure is dlcomp's / PyTorch's.\n")
    print("| Case | Result | Error | Kernels, ms | Call, ms |\n" + "|---" * 5 + "|")
    for name in (x for x in prepared if x in (options.cases or prepared)):
        facts = _measure_apart(name, min(SECONDS_FOR_A_CASE, deadline - time.monotonic()))
        report[name] = facts | {"ptxas": prepared[name]["ptxas"]}
        if facts.get("is_right") and facts.get("variants", [{}])[0].get("kernel_ms"):
            verdicts.append(_verdict(facts, prepared[name]["schedules"], prepared[name]["target"]))
        print(_row(name, facts), flush=True)
        (options.out / "report.json").write_text(json.dumps(report, indent=1))
        (options.out / "tuning.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in verdicts))
    results = [y for x in report.values() for y in (x, *x.get("variants", []))]
    return int(any("failure" in x or not x["is_right"] for x in results))


if __name__ == "__main__":
    sys.exit(main())
