"""docs/first-rig.md from the top, with emulators for the robots and rendered frames for the camera.

Step 1 and the lines that run on a robot or as root are left out. `fit-motors` takes a minute of
real time, so here it is only begun; the benchmark `wire` runs it to its end.
"""

import json
import subprocess
import time
import urllib.request
from contextlib import ExitStack

import numpy as np
import pytest
from msgspec.structs import replace

from proxirig.bus.messages import Truth
from proxirig.rig.config import load_rig
from proxirig.world.arena import Arena, box, load_arena
from proxirig_services.gateway.link import load_driver
from tests.support.cameras import WEBCAM, board_views, camera_of, run_in, save_images, save_video
from tests.support.emulators.robots import emulated
from tests.support.manual import commands
from tests.support.rigs import COMMAND, eventually, proxirig, running

LINES = commands("docs/first-rig.md")
# Fewer processes start and tick faster. The demo's test runs each service in its own.
TOGETHER = ["gateway", "simulator", "inference", "control", "avoidance", "labeler"]
INITS = [words for words in LINES if words[0] == "init"]


def line(*start):
    (found,) = [words for words in LINES if words[: len(start)] == list(start)]
    return found


def init_with(robot, tmp_path):
    """The page's line for this robot, with the emulator's port, and with no pen for a camera."""
    words = next(one for one in INITS if robot.rig.robot.name in one).copy()
    if "--pen" in words:
        del words[(at := words.index("--pen")) : at + 2]
    run_in(tmp_path, [*words[:-1], robot.cable.port])


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_each_init_makes_a_rig_for_its_robot(tmp_path_factory):
    drivers = []
    for words in INITS:
        run_in(parent := tmp_path_factory.mktemp("init"), words)
        rig = load_rig(parent / "lab")
        drivers.append((type(load_driver(rig)).__name__, rig.file.truth))  # it opens nothing
    assert drivers == [*[("Khepera", "pen")] * 2, ("EpuckSerial", "pen"), ("Arduino", "tracker")]


def test_the_camera_is_set_up_and_the_doctor_finds_it_so(tmp_path):
    pen, lab = Arena(walls=box(0.8, 0.8), start=(0.1, 0.05, 0.5)), tmp_path / "lab"
    hung = replace(WEBCAM, position=(0.1, -0.2, 1.3), aim=(0.0, 0.0), span=(1.2, 0.9))
    camera = camera_of(hung, arena=pen)
    with emulated("kh4server-serial", tmp_path, pen, time.monotonic) as robot:
        init_with(robot, tmp_path)
        run_in(lab, line("camera", "sheet"))
        assert (lab / "camera/sheet.pdf").read_bytes().startswith(b"%PDF")

        edit(lab / "rig.toml", "/dev/video0", save_images(lab / "board", board_views(hung)).name)
        run_in(lab, line("camera", "lens"))
        save_video(lab / "pen.avi", [camera.capture(pen.start)] * 100, rate=10)
        edit(lab / "rig.toml", '"board"', '"pen.avi"')
        run_in(lab, line("camera", "floor"))

        corners = camera.pixels(np.array([(*wall[:2], 0) for wall in (*pen.walls, pen.walls[0])]))
        clicks = json.dumps([{"kind": "walls", "pixels": corners.tolist()}]).encode()
        words = [*COMMAND, *line("camera", "arena")]
        with subprocess.Popen(words, cwd=lab, stdout=subprocess.PIPE, text=True) as command:
            try:
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                direct.open(command.stdout.readline().split()[-1], clicks).close()
                assert command.wait(20) == 0
            finally:
                command.kill()
        walls = np.array(load_arena(lab / "arena.toml").walls)
        assert walls == pytest.approx(np.array(pen.walls), abs=0.002)

        said = subprocess.run([*COMMAND, *line("doctor")], cwd=lab, input=b"", capture_output=True)
    # The rates are the machine's, so their verdicts are left aside.
    for subject in ("safety", "camera", "lighting", "markers", "floor", "sensors", "battery"):
        assert f"ok       {subject}:" in said.stdout.decode()
    assert b" poses " in said.stdout
    assert b"arena:" not in said.stdout
    assert robot.body.rolled == [0, 0]


def test_stop_from_another_terminal_ends_the_fit_of_the_motors(tmp_path):
    (lab := tmp_path / "lab").mkdir()
    with (
        emulated("arduino", lab, clock=time.monotonic, fitted=False) as robot,
        ExitStack() as stack,
    ):
        init_with(robot, tmp_path)
        edit(lab / "rig.toml", "# timeout = 0.1", "timeout = 5")  # the machine may be busy
        robot.join_rig(stack)
        words = [*COMMAND, *line("fit-motors"), "--move"]
        fit = stack.enter_context(subprocess.Popen(words, cwd=lab, stderr=subprocess.PIPE))
        stack.callback(fit.terminate)
        eventually(lambda: robot.body.rolled[0] > 0)
        assert "has the robot" in proxirig("stop", "--release", cwd=lab, ok=False).stderr
        proxirig("stop", cwd=lab)
        assert robot.body.target == (0, 0)
        assert b"`proxirig stop` holds the robot" in fit.communicate(timeout=30)[1]
        assert "stop --release" in proxirig(*line("fit-motors"), "--move", cwd=lab, ok=False).stderr
    assert not list(lab.rglob("motors.toml"))


@pytest.mark.slow
def test_the_rehearsal_ends_at_its_goal_and_a_camera_can_score_its_model(tmp_path):
    run_in(tmp_path, ["init", "rehearsal", "--pen", "0.8x0.6"])
    folder = tmp_path / "rehearsal"
    assert "ok       axle" in proxirig(*line("doctor"), "--move", cwd=folder).stdout
    edit(folder / "rig.toml", "version = 1", f'pace = "fast"\ntogether = [{TOGETHER}]')
    edit(folder / "rig.toml", '# recorder = "off"', 'recorder = "off"\ndashboard = "off"')
    assert line("up") == ["up"]  # which is what `running` gives
    with running(folder) as rig:
        assert (
            "120 s or more" in proxirig("calibrate", "--seconds", 60, cwd=folder, ok=False).stderr
        )
        proxirig(*line("calibrate"), "--method", "table", cwd=folder)
        proxirig(*(goto := line("goto")), cwd=folder)
        truth = rig.latest(Truth)
        assert [truth.x, truth.y] == pytest.approx([float(word) for word in goto[1:]], abs=0.05)
        assert truth.contacts == 0
        proxirig(*line("down"), cwd=folder)
        assert rig.process.wait(20) == 0
    (summary,) = folder.glob("calibrations/unit1/*/summary.json")
    edit(summary, '"faults": []', '"faults": ["The drive only circles."]')
    edit(folder / "rig.toml", 'truth = "pen"', 'truth = "tracker"\nsimulator.camera.rate = 10')
    with running(folder):
        failed = proxirig("validate", "--seconds", 30, cwd=folder, ok=False)
    assert "Do not use this model" in failed.stdout
