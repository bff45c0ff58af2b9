"""The comparison of units, against sensors whose faults are known."""

from dataclasses import replace

import numpy as np
import pytest

from proxirig.calibration.dataset import Dataset, save_dataset
from proxirig.calibration.fleet.comparison import compare
from proxirig.calibration.fleet.units import load_unit
from proxirig.world.arena import Arena, box
from proxirig.world.robot import load_robot
from tests.support.class_sets import with_fault, write_summary
from tests.support.drives import SQUARE, simulated_drive
from tests.support.pen_rigs import ROBOTS
from tests.support.quick import in_process

NOISE = np.random.default_rng(0).normal(size=5000)


def drives(robot, arena, units):
    """Each unit's drive; then the first unit's again, on another path and among other walls."""
    found = []
    for unit, seed in (*((unit, 0) for unit in units), (units[0], 1)):
        log, poses = simulated_drive(arena, 50, seed, unit, robot)
        found.append(Dataset(robot, log, log.distances, np.ones(len(poses), bool), poses, arena))
    return found


@pytest.fixture(scope="module")
def sets():
    return {
        "khepera4": drives(load_robot("khepera4"), SQUARE, (31, 32, 33, 34)),
        "rover": drives(ROBOTS["rover"][0], Arena(walls=box(1.6, 1.6)), (31, 32, 33, 34)),
    }


def findings(folder, datasets, again=None):
    for number, dataset in enumerate(datasets):
        write_summary(folder / f"unit{number}" / "first", dataset)
    if again:
        write_summary(folder / "unit0" / "second", again)
    units = [load_unit(path, path.name) for path in sorted(folder.glob("unit*"))]
    return [one.text for group in compare(units) for one in group.anomalies]


@pytest.mark.parametrize("robot", ["khepera4", "rover"])
def test_healthy_units_raise_nothing(sets, robot, tmp_path):
    *units, again = sets[robot]
    assert findings(tmp_path, units, again) == []


@pytest.mark.parametrize(
    ("robot", "sensor", "fault", "expected"),
    [
        ("khepera4", 1, lambda x: 100 + 0.3 * (x - 100), "its signal is 0."),
        ("khepera4", 0, lambda x: 0 * x + 97, "it does not respond"),
        ("khepera4", 7, lambda x: x + 250, "with nothing near it reads higher"),
        ("khepera4", 0, lambda x: x + 70 * NOISE[: len(x)], "its noise is"),
        ("rover", 3, lambda x: 1.2 * x, "its distances are 1.2"),
        ("rover", 0, lambda x: x + 8, "cm higher"),
        ("rover", 1, lambda x: np.where(NOISE[: len(x)] > -0.5, 0, x), "gives no reading"),
    ],
)
def test_a_planted_sensor_is_the_only_one_named(sets, robot, sensor, fault, expected, tmp_path):
    first, *others, _ = sets[robot]
    (found,) = findings(tmp_path, [with_fault(first, sensor, fault), *others])
    assert found.startswith(f"unit0: {first.robot.sensor_names[sensor]} is unlike its peers")
    assert expected in found


def test_a_drift_within_the_peers_spread_is_named(sets, tmp_path):
    *units, again = sets["khepera4"]
    (found,) = findings(tmp_path, units, with_fault(again, 1, lambda x: 100 + 0.65 * (x - 100)))
    assert found.startswith("unit0: ir2 has drifted since first: its signal is 0.")


def test_an_earlier_drive_that_kept_away_from_the_walls_shows_no_drift(sets, tmp_path):
    first, *others, again = sets["khepera4"]
    timid = replace(first, trusted=first.labels[:, 0] > 0.25)
    assert findings(tmp_path, [timid, *others], again) == []


def test_drift_is_judged_against_an_accepted_calibration_even_of_one_unit(sets, tmp_path):
    first, *_, again = sets["rover"]
    faulty = with_fault(again, 4, lambda x: 0.85 * x)
    write_summary(tmp_path / "unit0" / "refused", faulty, accepted=False)
    (found,) = findings(tmp_path, [first], faulty)
    assert "vl53l0x-1 has drifted since first: its distances are 0.8" in found


def test_the_command_writes_one_page_and_names_a_folder_that_it_cannot_read(sets, tmp_path):
    first, second, *others, _ = sets["khepera4"]
    findings(tmp_path, [with_fault(first, 0, lambda x: 0 * x), *others])
    # A calibration from before summaries had signatures.
    write_summary(old := tmp_path / "<b>old", second)
    summary = (old / "summary.json").read_text()
    (old / "summary.json").write_text(summary.replace('"sensors"', '"unknown"'))
    save_dataset(second, old / "dataset.npz")
    words = "compare", "unit0", "unit1", "unit2", old, "--out", "set.html"
    done = in_process(*words, "typo", cwd=tmp_path, ok=False)
    assert "unit0: ir1 is unlike its peers" in done.stdout
    assert "1 of 5 rigs could not be compared.\n  typo: " in done.stderr
    page = (tmp_path / "set.html").read_text()
    assert "Comparison of 4 units" in page
    assert "&lt;b&gt;old" in page
    assert str(tmp_path) not in page
    assert "--force" in in_process(*words, cwd=tmp_path, ok=False).stderr
