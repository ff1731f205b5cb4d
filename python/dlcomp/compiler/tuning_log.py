"""The tuning log: JSON Lines that are only ever appended to. Imports neither MLIR nor onnx.

Each line stands alone, so logs merge by `cat`. Users keep them, and every later release must read
each version: see docs/guides/tuning.md.
"""

import fcntl
import json
import math
import os
import re
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from dlcomp.compiler.options import Options
from dlcomp.errors import DlcompError
from dlcomp.runtime import host
from dlcomp.runtime.arguments import default_threads
from dlcomp.support.atomic import blaming
from dlcomp.support.digest import digest
from dlcomp.target.instruction_sets import plain_name

FORMAT, VERSION = "dlcomp.tuning", 1
_START = json.dumps({"format": FORMAT})[:-1]

Steps = list[list[dict[str, Any]]]


def identity_of(steps: Steps) -> str:
    return digest(json.dumps(steps, sort_keys=True).encode())[:16]


@dataclass(frozen=True, kw_only=True)
class Record:
    target: str
    cpu: str
    threads: int
    time: float = field(default_factory=time.time)


@dataclass(frozen=True, kw_only=True)
class Trial(Record):
    """One timing of a kernel's schedule, or of a choice for an op. Either may be timed again."""

    key: str
    traits: dict[str, float]
    """Of the kernel, as it was run: what a model learns from, and what makes shapes near."""
    choices: dict[str, int]
    steps: Steps
    status: str
    ratio: float | None = None
    samples: int = 0
    spread: float = 0.0
    error: float = 0.0
    features: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Verdict(Record):
    """What was timed together in the whole model, and so may be compiled in."""

    winners: dict[str, dict[str, Any]]
    """By key: "choices", with "steps" for a kernel and "intrinsics" for a script. Or empty."""
    speedup: float


_KINDS: dict[str, type[Trial | Verdict]] = {"trial": Trial, "verdict": Verdict}


def append(path: Path, records: Sequence[Trial | Verdict]) -> None:
    """They are on disk when this returns. Other processes may be appending too."""
    head = {"format": FORMAT, "version": VERSION}
    lines = (json.dumps(head | {"kind": type(x).__name__.lower()} | asdict(x)) for x in records)
    text = "".join(f"{line}\n" for line in lines).encode()
    with blaming(path), path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * is_torn + text)
        file.flush()
        fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough if a fork has the file too.
        os.fsync(file.fileno())


def read(path: Path) -> list[Trial | Verdict]:
    """Passes over a line that was cut short, even if `cat` has joined the next log to it."""
    try:
        if path.exists() and not path.is_file():  # Opening a pipe would wait.
            raise OSError(0, "it is not a regular file")
        text = path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise DlcompError(f"cannot read the tuning log {path}: {error.strerror}") from None
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        pieces = (x.strip(" \r\0") for x in re.split(f"(?={re.escape(_START)})", line))
        for piece in filter(None, pieces):
            try:
                entry = json.loads(piece)
            except (ValueError, RecursionError) as error:
                if not (piece.startswith(_START) or _START.startswith(piece)):
                    entry = None
                elif _is_cut_short(error):
                    continue
                else:
                    cause = getattr(error, "msg", "it is no JSON").lower()
                    raise _damaged(f"{path}:{number}", f" ({cause})") from None
            records.append(_record(entry, f"{path}:{number}"))
    return records


def _is_cut_short(error: Exception) -> bool:
    """Whether the parser ran out of text, perhaps within a string, a number or a word."""
    if not isinstance(error, json.JSONDecodeError) or error.msg == "Extra data":
        return False
    is_last_token = re.fullmatch(r"[\w.+\\-]*", error.doc[error.pos :])
    return bool(is_last_token) or error.msg.startswith("Unterminated string")


def _damaged(place: str, cause: str = "") -> DlcompError:
    return DlcompError(f"{place}: the line is damaged{cause}", "delete it; each line stands alone")


def _record(entry: Any, place: str) -> Trial | Verdict:
    if not isinstance(entry, dict) or entry.get("format") != FORMAT:
        raise DlcompError(f"{place}: this is no line of a tuning log", "`dlcomp tune` writes one")
    if type(version := entry.get("version")) is int and version > VERSION:
        raise DlcompError(f"{place}: version {version} is newer than {VERSION}", "upgrade dlcomp")
    try:
        kind = _KINDS[entry["kind"]]
        record = kind(**{x.name: entry[x.name] for x in fields(kind)})
        if version == VERSION and _is_sound(record):
            return record
    except (KeyError, TypeError, AttributeError):
        pass
    raise _damaged(place)


def _is_sound(record: Trial | Verdict) -> bool:
    numbers: list[Any] = [record.time, record.threads]
    if isinstance(record, Verdict):
        texts = [y for x in record.winners.values() for y in x.get("intrinsics", {}).values()]
        counts = [y for x in record.winners.values() for y in x.get("choices", {}).values()]
    else:
        texts, counts = [record.key, record.status], [record.samples, *record.choices.values()]
        numbers += [record.spread, record.error, *record.traits.values(), *record.features.values()]
        if record.samples and not (record.ratio is not None and 0 < record.ratio < math.inf):
            return False
    return (
        all(map(math.isfinite, numbers))
        and all(type(x) is int for x in counts)
        and all(isinstance(x, str) for x in [record.target, record.cpu, *texts])
    )


def winners_for(logs: object, target: str, threads: int | None) -> dict[str, Mapping[str, Any]]:
    """For each key, the latest verdict on this target. `logs` is a path, or a list of them."""
    paths, threads = _paths(logs), threads or default_threads()
    name, records = ", ".join(map(str, paths)), [x for path in paths for x in read(path)]
    wanted, cpu = plain_name(target), host.cpu_name() if target == "host" else None
    verdicts = [x for x in records if isinstance(x, Verdict) and x.target == wanted]
    if records and all(x.target != wanted for x in records):
        others = _listed(x.target for x in records)
        _warn(f"{name} is for another CPU ({others}, not {wanted}), and is not used")
    elif cpu and (ours := [x for x in records if x.target == wanted]):
        if all(x.cpu != cpu for x in ours):
            others = _listed(x.cpu for x in ours)
            _warn(f"{name} was tuned on another CPU ({others}, not {cpu}), and may not help")
        elif verdicts and all(x.threads != threads for x in verdicts):
            counts = _listed(str(x.threads) for x in verdicts)
            _warn(f"{name} was tuned for threads={counts}, and may not help with {threads}")
    verdicts.sort(key=lambda x: (x.cpu == cpu, -abs(x.threads - threads), x.time))
    latest = {key: winner for verdict in verdicts for key, winner in verdict.winners.items()}
    return {key: latest[key] for key in sorted(latest) if latest[key]}


def with_tuning(options: Options, logs: object, threads: int | None) -> Options:
    """The winners and not the log go into the cache's key, so more trials cost no compile."""
    winners = {} if logs is None else winners_for(logs, options.target, threads)
    return replace(options, tuning=json.dumps(winners)) if winners else options


def _paths(logs: object) -> list[Path]:
    given: Sequence[Any] = logs if isinstance(logs, list | tuple) else [logs]
    if not all(isinstance(x, str | os.PathLike) for x in given):
        raise DlcompError(f"tuning must be the path of a log, or a list of them, not {logs!r}")
    return [Path(os.fsdecode(x)) for x in given]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
