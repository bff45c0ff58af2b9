"""The examples of docs/recording.md, on one short run at the fast pace."""

import csv
import shutil
import signal
import subprocess

from proxirig.bus.orders import Goto, Load
from proxirig.files.recordings.reader import Recording
from proxirig.operating import tasks
from proxirig.progress import silent
from tests.support.manual import commands
from tests.support.quick import in_process
from tests.support.rigs import COMMAND, eventually, make_rig, proxirig, running

RIG = """
pace = "fast"
simulator.camera.rate = 10
services = {dashboard = "off", labeler = "off", trainer = "off", recorder = "off"}
"""


def test_a_run_is_recorded_checked_converted_and_played(tmp_path, table_model, monkeypatch):
    # tests/docs/test_logs.py trains on a recording, which needs a longer drive.
    record, check, convert, _, other_model, other_service, play = commands("docs/recording.md")
    monkeypatch.chdir(tmp_path)
    with running(make_rig(tmp_path / "rig", RIG)) as rig:
        rig.client.order(Load("table", table_model.read_bytes()))
        with subprocess.Popen([*COMMAND, *record]) as recorder:
            eventually(lambda: any(path.stat().st_size > 20_000 for path in tmp_path.glob("*.*")))
            tasks.go_to(rig.client, Goto(tasks.new_task(), (0.2, 0.1), 0.04), silent)
            recorder.send_signal(signal.SIGINT)
    assert "match" in proxirig(*check).stdout

    in_process(*convert)
    with (tmp_path / "poses.csv").open() as file:
        written = [float(row["x"]) for row in csv.DictReader(file)]
    assert written == [pose.x for pose in Recording(tmp_path / "run.mcap").messages({"pose"})]

    shutil.copytree(table_model.parent, "other")
    assert "ranges." not in in_process(*other_model).stdout  # it is the same model
    assert "command.v" in in_process(*other_service).stdout
    # Whatever the run's length, the last words choose all of it, at once.
    said = proxirig(*play, "--start", 0, "--end", 1e6, "--speed", 0).stdout
    count = len(list(Recording(tmp_path / "run.mcap").entries({"readings", "pose"})))
    assert f"Played {count} messages" in said
