import numpy as np
import pytest

from proxirig.errors import InputError
from proxirig.rig.config import load_rig
from proxirig.world.arena import load_arena
from proxirig.world.rays import Scene
from proxirig.world.robot import PROFILES, built_in_robots, load_robot
from proxirig_services.gateway.link import load_driver
from proxirig_services.setup.init import COURSE_FILE, init_rig, init_robot
from proxirig_services.tracker.settings import TrackerSettings


@pytest.mark.parametrize("robot", built_in_robots())
def test_each_robot_fits_its_arena_and_course(robot, tmp_path):
    init_robot(tmp_path, robot, "blue")
    rig, course = load_rig(tmp_path), load_arena(tmp_path / COURSE_FILE)
    assert (rig.robot.name, rig.robot.unit, rig.file.simulated) == (robot, "blue", True)
    for arena, place in ((rig.arena, (0, 0)), (course, course.start[:2]), (course, course.goal)):
        assert Scene(arena).clearance(np.array(place)) > 1.5 * rig.robot.radius


@pytest.mark.parametrize(
    ("robot", "port", "driver"),
    [
        ("khepera4", "192.0.2.7:4100", "Khepera"),
        ("epuck", '/dev/odd "name" $x é', "EpuckSerial"),
        ("epuck", "192.0.2.7", "EpuckWifi"),
        ("srf02-trio", "/dev/ttyACM0", "Arduino"),
    ],
)
def test_a_real_rigs_file_suits_its_driver_and_its_tracker(robot, port, driver, tmp_path):
    init_robot(tmp_path, robot, port=port)
    rig = load_rig(tmp_path)
    assert type(made := load_driver(rig)).__name__ == driver
    assert rig.sections["link"]["port"] == port
    assert not made.runaway_accepted
    assert not rig.arena.obstacle_count
    assert rig.settings("tracker", TrackerSettings).camera == "/dev/video0"


def test_a_profile_is_copied_into_the_rig(tmp_path):
    profile = tmp_path / "mine.toml"
    profile.write_text((PROFILES / "srf02-trio.toml").read_text().replace('"srf02-trio"', '"mine"'))
    init_robot(tmp_path / "rig", str(profile), port="/dev/ttyUSB0")
    profile.unlink()
    rig = load_rig(tmp_path / "rig")
    assert (rig.robot.name, rig.file.driver) == ("mine", "arduino")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"robot": "roomba"}, "one of: epuck, khepera4"),
        ({"robot": "epuck", "unit": "../other"}, "--unit"),
        ({"robot": "epuck", "port": "tcp://robot"}, "--port"),
    ],
)
def test_a_mistake_leaves_nothing_behind(options, expected, tmp_path):
    with pytest.raises(InputError, match=expected):
        init_robot(tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_keys_replace_the_templates_and_an_existing_rig_is_kept(tmp_path):
    init_rig(tmp_path, unit='"red"', seed="3")
    with pytest.raises(InputError, match="already exists"):
        init_rig(tmp_path)
    assert (load_rig(tmp_path).file.unit, load_rig(tmp_path).file.seed) == ("red", 3)


def test_a_model_from_the_public_epuck_logs_suits_the_built_in_profile(data):
    assert load_robot(data / "epuck_logs" / "robot.toml").layout() == load_robot("epuck").layout()


@pytest.mark.parametrize(("radius", "reach", "side"), [(0.03, 0.1, 0.46), (0.5, 4.0, 7.0)])
def test_the_pen_and_the_course_grow_with_the_robot(radius, reach, side, tmp_path):
    text = (PROFILES / "khepera4.toml").read_text().replace("0.40", str(reach))
    (profile := tmp_path / "mine.toml").write_text(text.replace("0.07", str(radius)))
    init_robot(tmp_path / "rig", str(profile))
    assert load_rig(tmp_path / "rig").arena.bounds() == (-side / 2, -side / 2, side / 2, side / 2)
    course = load_arena(tmp_path / "rig" / COURSE_FILE)
    assert Scene(course).clearance(np.array([course.start[:2], course.goal])).min() > 3 * radius


@pytest.mark.parametrize(
    ("source", "name", "driver"),
    [
        ("khepera4", "mine", "khepera4"),
        ("epuck", "mine", "epuck"),
        ("srf02-trio", "epuck", "arduino"),
    ],
)
def test_the_driver_follows_from_the_sensors_and_not_the_name(source, name, driver, tmp_path):
    text = (PROFILES / f"{source}.toml").read_text().replace(f'"{source}"', f'"{name}"')
    (profile := tmp_path / "mine.toml").write_text(text)
    init_robot(tmp_path / "rig", str(profile), port="/dev/ttyUSB0")
    assert load_rig(tmp_path / "rig").file.driver == driver
