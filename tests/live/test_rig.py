"""One rig of real processes in real time, worked through the command as a lab would."""

import json
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import psutil
import pytest
from mcap.reader import make_reader

from proxirig.bus.messages import Permit, Truth
from proxirig.files.recordings.reader import Recording
from tests.support.rigs import COMMAND, alive, eventually, make_rig, proxirig, running

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def rig(tmp_path_factory, table_model):
    folder = tmp_path_factory.mktemp("my rig")
    proxirig("init", folder)
    with running(folder) as rig:
        assert "calibrate" in proxirig("goto", 0.1, 0, folder, ok=False).stderr
        proxirig("load", table_model, folder)
        yield rig


def go(rig, x, y):
    proxirig("goto", x, y, "--tolerance", 0.04, cwd=rig.folder)
    truth = rig.latest(Truth)
    assert (truth.x, truth.y, truth.contacts) == pytest.approx((x, y, 0), abs=0.08)


def choose(rig, line):
    (rig.folder / "rig.toml").write_text(f"[services]\n{line}\n")


def pids(rig):
    return {name: one["pid"] for name, one in rig.status()["services"].items()}


def test_status_and_echo(rig):
    status = json.loads(proxirig("status", rig.folder, "--json").stdout)
    assert (status["ready"], status["stopped"]) == (True, False)
    assert len({one["pid"] for one in status["services"].values()}) == len(status["services"]) > 8
    assert {one["state"] for one in status["services"].values()} == {"running"}
    assert "readings" in proxirig("status", rig.folder).stdout
    first, second = map(
        json.loads, proxirig("echo", rig.folder, "ranges", "--count", 2).stdout.splitlines()
    )
    assert (len(first["distance"]), second["seq"]) == (8, first["seq"] + 1)
    assert "readings" in proxirig("echo", rig.folder, "reading", ok=False).stderr


def test_no_first_message_was_lost(rig):
    """The journals show what each service was handed."""
    first = {}

    def all_have_read():
        for journal in Recording(rig.folder / "recordings/rolling-new.mcap").messages({"journal"}):
            for call in journal.calls:
                if call.name == "readings":
                    first.setdefault(journal.service, call.seq)
        return first.keys() >= {"labeler", "inference", "control"}

    eventually(all_have_read)
    assert set(first.values()) == {1}


def test_background_work_is_nice_to_the_other_services_sessions(rig):
    if not Path("/proc/self/autogroup").exists():
        pytest.skip("this kernel has no autogroups")
    for name, niceness in (("trainer", 5), ("recorder", 3), ("gateway", 0)):
        assert Path(f"/proc/{rig.pid(name)}/autogroup").read_text().endswith(f"nice {niceness}\n")


def test_by_default_the_bus_opens_no_port(rig):
    supervisor, dashboard = psutil.Process(rig.process.pid), rig.pid("dashboard")
    for process in (supervisor, *supervisor.children()):
        assert process.pid == dashboard or process.net_connections("inet") == []


def test_a_second_up_is_refused(rig):
    assert "already running" in proxirig("up", rig.folder, ok=False).stderr
    assert rig.status()["ready"]


def test_a_recording_begun_midway_replays_exactly(rig, tmp_path):
    command = [*COMMAND, "record", rig.folder, "--out", tmp_path / "run.mcap", "--frames"]
    with subprocess.Popen(command) as recorder:
        eventually(lambda: any(path.stat().st_size > 10_000 for path in tmp_path.iterdir()))
        go(rig, -0.1, -0.05)
        recorder.send_signal(signal.SIGINT)
    assert recorder.returncode == 0
    assert "match" in proxirig("replay", tmp_path / "run.mcap", "--check").stdout
    with (tmp_path / "run.mcap").open("rb") as file:
        channels = make_reader(file).get_summary().channels.values()
    assert {"readings", "command", "model", "frame"} <= {channel.topic for channel in channels}
    assert "--force" in proxirig(*command[len(COMMAND) :], ok=False).stderr


def test_a_goal_in_centimetres_is_refused(rig):
    assert "metres" in proxirig("goto", 30, 20, rig.folder, ok=False).stderr


def test_ctrl_c_cancels_an_order(rig):
    with subprocess.Popen([*COMMAND, "goto", "0.2", "0.2", rig.folder]) as order:
        eventually(lambda: rig.latest(Permit).task)
        order.send_signal(signal.SIGINT)
    assert order.returncode != 0
    assert rig.latest(Permit).reason == "the order was cancelled"


def test_the_latch_and_the_model_outlast_restarts_and_a_broken_rig_file(rig):
    choose(rig, "not toml")
    proxirig("stop", rig.folder)
    choose(rig, "")
    restarts = [
        threading.Thread(target=proxirig, args=("restart", name, rig.folder))
        for name in ("gateway", "inference")
    ]
    for step in ("start", "join"):
        for thread in restarts:
            getattr(thread, step)()
    status = rig.wait_until_ready()
    assert status["stopped"]
    assert (
        status["services"]["gateway"]["restarts"]
        == status["services"]["inference"]["restarts"]
        == 1
    )
    assert "--release" in proxirig("goto", 0, 0, rig.folder, ok=False).stderr
    proxirig("stop", rig.folder, "--release")
    go(rig, 0.05, 0.05)


@pytest.mark.parametrize(
    ("line", "goal"),
    [
        ('avoidance = "shy_avoidance.py:Shy"', (0.0, 0.12)),
        ('avoidance = ["python", "plain_avoidance.py"]', (-0.1, 0.05)),
    ],
)
def test_an_example_is_swapped_in_while_the_others_run_on(rig, line, goal):
    shutil.copytree(EXAMPLES, rig.folder, dirs_exist_ok=True)
    before = pids(rig)
    choose(rig, line)
    proxirig("restart", "avoidance", rig.folder)
    assert {name for name, pid in pids(rig).items() if pid != before[name]} == {"avoidance"}
    go(rig, *goal)


def test_the_library_example_is_short():
    assert len((EXAMPLES / "shy_avoidance.py").read_text().splitlines()) < 30


def test_a_swap_to_a_missing_class_says_so(rig):
    choose(rig, 'avoidance = "shy_avoidance.py:Bold"')
    assert "Bold" in proxirig("restart", "avoidance", rig.folder, ok=False).stderr
    assert "avoidance" in proxirig("goto", 0, 0, rig.folder, ok=False).stderr


def test_a_service_is_run_by_hand(rig):
    choose(rig, 'avoidance = "by hand"')
    proxirig("restart", "avoidance", rig.folder)
    with subprocess.Popen([*COMMAND, "serve", "avoidance", rig.folder]) as service:
        try:
            eventually(lambda: rig.status()["services"]["avoidance"]["state"] == "running")
            assert rig.pid("avoidance") == service.pid
            go(rig, 0.0, 0.0)
        finally:
            service.terminate()
    assert service.returncode == 0


def test_another_rig_runs_beside_it_in_fewer_processes(rig, tmp_path, table_model):
    text = """
        together = [["gateway", "inference", "avoidance", "control"], ["simulator", "tracker"]]
        simulator.camera.rate = 15
        [services]
        trainer = "off"
        labeler = "off"
        dashboard = "off"
    """
    with running(make_rig(tmp_path, text)) as other:
        assert len(set(pids(other).values())) == 3
        proxirig("load", table_model, tmp_path)
        proxirig("stop", rig.folder)
        go(other, 0.1, 0.0)
        proxirig("restart", "control", tmp_path)
        assert other.wait_until_ready()["services"]["gateway"]["restarts"] == 1
        children = pids(other).values()
        other.process.send_signal(signal.SIGINT)
        assert other.process.wait(10) == 0
        assert not any(map(alive, children))


def test_down_leaves_nothing(rig):
    children = list(filter(None, pids(rig).values()))
    proxirig("down", rig.folder)
    assert rig.process.wait(10) == 0
    assert not any(map(alive, children))
    assert "not running" in proxirig("status", rig.folder, ok=False).stderr


def test_a_mistake_in_a_services_table_ends_up_with_one_message(tmp_path):
    others = "".join(
        f'{name} = "off"\n' for name in ("simulator", "tracker", "trainer", "inference", "labeler")
    )
    make_rig(tmp_path, f"[gateway]\nlow_batery = 0.2\n[services]\n{others}")
    errors = [
        line for line in proxirig("up", tmp_path, ok=False).stderr.splitlines() if line[0] != "{"
    ]
    assert len(errors) == 1
    assert "low_battery" in errors[0]
