"""`capture check --report`, and replaying what it writes."""

import json
import zipfile

import cv2
import numpy as np
import pytest

from depthcue.capture import check, replay
from depthcue.capture.city import Faults
from depthcue.core.errors import DepthcueError

FIXED = {"commands": ["vset /camera/{camera}/auto_brightness 1 1"], "settle": 1}


def test_a_report_holds_the_whole_exchange_and_replays(engine, small_plan, tmp_path):
    file = tmp_path / "report.zip"
    findings = check(small_plan(FIXED), [engine.address], report_file=file)
    engine.close()
    with zipfile.ZipFile(file) as archive:
        summary = json.loads(archive.read("report.json"))
        log = [json.loads(line) for line in archive.read("engine-1.jsonl").splitlines()]
        picture = next(each["file"] for each in log if each.get("file", "").endswith(".jpg"))
        assert cv2.imdecode(np.frombuffer(archive.read(picture), np.uint8), 1).shape == (54, 96, 3)
    assert summary["failure"] is None and {"depthcue", "python"} <= summary["versions"].keys()
    assert (log[0]["command"], log[0]["reply"]) == ("vget /unrealcv/version", "1.0.1")
    assert sum(each["seconds"] for each in log) > 0 and file.stat().st_size < 1e6
    outcomes = [[(f.check, f.outcome) for f in found] for found in (findings, replay(file))]
    assert outcomes[0] == outcomes[1] and len(findings) == 9


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"radial_depth": True}, "Depth is radial"),
        ({"blind_depth": True}, "needs a patch"),
        ({"before_play": True}, "Press Play"),
        ({"drop_after": 150}, "dropped the connection"),
    ],
)
def test_a_failure_is_reported_and_replays_as_itself(engine, small_plan, tmp_path, fault, message):
    engine.faults, file = Faults(**fault), tmp_path / "report.zip"
    with pytest.raises(DepthcueError, match=message):
        check(small_plan(conditions=[{"name": "day"}]), [engine.address], report_file=file)
    engine.close()
    with zipfile.ZipFile(file) as archive:
        assert message in json.loads(archive.read("report.json"))["failure"]
    with pytest.raises(DepthcueError, match=message):
        replay(file)


def test_another_file_is_neither_overwritten_nor_replayed(small_plan, nobody, tmp_path):
    (file := tmp_path / "mine.zip").write_text("mine")
    with pytest.raises(DepthcueError, match="exists already"):
        check(small_plan(), [nobody], report_file=file)
    with pytest.raises(DepthcueError, match="not a report"):
        replay(file)
    assert file.read_text() == "mine"
