"""The log: torn lines, merging, versions, other CPUs, and what a released one still does."""

import json
from dataclasses import replace

import pytest

import dlcomp
from dlcomp.compiler.tuning_log import Trial, Verdict, append, read, winners_for
from dlcomp.runtime import host
from dlcomp.target.instruction_sets import plain_name
from places import RELEASED

HERE = {"target": plain_name("host"), "cpu": host.cpu_name(), "threads": 1}
TRIAL = Trial(key="k", traits={}, choices={"rows": 4}, steps=[], status="timed", **HERE)


def verdict(time, **winners):
    found = {key: {"choices": {"rows": rows}} if rows else {} for key, rows in winners.items()}
    return Verdict(winners=found, speedup=1.1, time=time, **HERE)


def written(path, *records):
    append(path, records)
    return path


def rows(winners):
    return {key: winner["choices"]["rows"] for key, winner in winners.items()}


def test_a_line_cut_anywhere_loses_only_itself(tmp_path):
    whole = written(tmp_path / "whole", TRIAL, TRIAL).read_bytes()
    for size in range(len(whole) // 2, len(whole) - 1):
        (path := tmp_path / "torn").write_bytes(whole[:size])
        assert read(path) == [TRIAL]
        path.write_bytes(whole[:size] + whole)  # as by `cat`
        assert read(path) == [TRIAL] * 3
    assert read(written(tmp_path / "torn", TRIAL)) == [TRIAL] * 4
    path.write_bytes(whole[:-9])
    assert read(written(path, TRIAL)) == [TRIAL] * 2


def test_the_latest_verdict_holds_in_whatever_order_logs_are_merged(tmp_path):
    old = written(tmp_path / "old", verdict(1, a=1, b=2, c=3))
    new = written(tmp_path / "new", verdict(2, a=5, b=None))
    (tmp_path / "both").write_bytes(new.read_bytes() + old.read_bytes())
    for logs in ([old, new], [new, old], tmp_path / "both"):
        assert rows(winners_for(logs, "host", 1)) == {"a": 5, "c": 3}


def test_this_cpu_and_count_of_threads_come_before_a_later_verdict(tmp_path):
    others = replace(verdict(2, a=2), cpu="another"), replace(verdict(3, a=3), threads=8)
    log = written(tmp_path / "log", verdict(1, a=1), *others)
    assert [rows(winners_for(log, "host", threads)) for threads in (1, 8)] == [{"a": 1}, {"a": 3}]


@pytest.mark.parametrize(
    ("change", "warning", "used"),
    [
        ({"cpu": "Other 9000"}, "tuned on another CPU .Other 9000", {"a": 1}),
        ({"target": "riscv"}, "for another CPU .riscv.* not used", {}),
        ({"threads": 7}, "tuned for threads=7", {"a": 1}),
    ],
)
def test_a_log_from_elsewhere_gets_a_warning(tmp_path, change, warning, used):
    log = written(tmp_path / "log", replace(verdict(1, a=1), **change))
    with pytest.warns(UserWarning, match=warning):
        assert rows(winners_for(log, "host", 1)) == used


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, ":2: version 2 is newer"),
        ({"format": "other"}, ":2: this is no line of a tuning log"),
        ({"samples": 3, "ratio": -1}, ":2: the line is damaged"),
        ({"choices": {"rows": "many"}}, ":2: the line is damaged"),
        ({"kind": "rumour"}, ":2: the line is damaged"),
    ],
)
def test_a_bad_line_is_named(tmp_path, change, message):
    line = written(log := tmp_path / "log", TRIAL).read_text()
    log.write_text(line + json.dumps(json.loads(line) | change) + "\n")
    with pytest.raises(dlcomp.DlcompError, match=message):
        read(log)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("}\n", "},\n"),
        ("}\n", ",}\n"),
        ("}\n", "}x\n"),
        ('"k"', '"k'),
        ('"k",', '"k"'),
        ("null", "None"),
    ],
)
def test_a_line_that_is_whole_but_no_json_is_named(tmp_path, old, new):
    line = written(log := tmp_path / "log", TRIAL).read_text()
    log.write_text(line + line.replace(old, new))
    with pytest.raises(dlcomp.DlcompError, match=":2: the line is damaged"):
        read(log)


def test_a_file_that_is_no_log_is_not_appended_to(tmp_path):
    (model := tmp_path / "model.onnxtxt").write_text(
        text := (RELEASED / "model.onnxtxt").read_text()
    )
    with pytest.raises(dlcomp.DlcompError, match=":1: this is no line"):
        dlcomp.tune(RELEASED / "model.onnxtxt", output=model)
    assert model.read_text() == text
    with pytest.raises(dlcomp.DlcompError, match="cannot read the tuning log"):
        dlcomp.compile(model, tuning=tmp_path / "absent")


def test_a_released_log_opens_and_its_winners_are_still_used():
    log, model = RELEASED / "tuning1.jsonl", RELEASED / "tuning1.onnxtxt"
    assert len(read(log)) == len(log.read_text().splitlines())
    lowered = str(dlcomp.lower(model, "memref", target="x86-64-v3", tuning=log))
    assert '{do = "split", factor = 5 : i64, inner = "i0_1", loop = "i0"}' in lowered
    assert "memref<3x48x32xf32>" in lowered  # panels of four vectors
