"""`--like`: what is borrowed, and what is refused. `make bench ONLY=like` measures the errors."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

import proxirig
from proxirig.bus.messages import Labelled, Readings
from proxirig.bus.orders import Arm, Survey, Wander
from proxirig.calibration.dataset import load_dataset
from proxirig.calibration.labels import label_in_pen
from proxirig.calibration.methods import memory, training_set
from proxirig.calibration.model import Model
from proxirig.calibration.results import calibrate
from proxirig.calibration.scores import score
from proxirig.calibration.sensor_model.prior import PriorResponse
from proxirig.calibration.sensor_model.response import EmpiricalResponse
from proxirig.calibration.sibling import Sibling, load_sibling
from proxirig.calibration.training import train
from proxirig.errors import InputError
from proxirig.world.arena import Arena, box
from tests.support.class_sets import with_fault, write_summary
from tests.support.pen_rigs import PenRig
from tests.support.quick import short_baseline
from tests.support.rigs import make_rig

RELEASED = Path(__file__).parents[1] / "formats" / "v1" / "memory.onnx"  # of a Khepera


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    """45 s of the wander in a pen, as the labeler leaves it; and the true distances."""
    rig = PenRig("khepera4", 2, "labeler", folder=tmp_path_factory.mktemp("rig"))
    results, readings = rig.runner.watch(Labelled), rig.runner.watch(Readings)
    for order in (Survey("t", rig.pen, like=RELEASED.read_bytes()), Arm("t"), Wander("t", 45)):
        rig.runner.order(order)
    rig.runner.run(47, until=lambda: results)
    assert Path(results[0].like).read_bytes() == RELEASED.read_bytes()
    dataset = load_dataset(Path(results[0].dataset))
    first = [one.values for one in readings].index(tuple(dataset.log.readings[0]))
    truth = rig.truth[-len(readings) :][first:][: len(dataset.log.t)]
    return dataset, np.array([one.distances for one in truth])


@pytest.fixture(scope="module")
def sibling(khepera):
    return load_sibling(RELEASED, khepera)


def test_a_short_drive_in_a_pen_is_labelled_truly(short):
    dataset, truth = short
    assert dataset.trusted.mean() > 0.9
    assert score(truth, dataset.labels, 0.4).mape < 3


def test_a_short_drive_in_a_pen_of_another_size_is_refused(short):
    dataset, (*_, x, y) = short[0], short[0].arena.bounds()
    with pytest.raises(InputError, match=r"size does not match.*too short to measure"):
        label_in_pen(
            dataset.robot, dataset.log, Arena(walls=box(2.3 * x, 2 * y)), may_be_short=True
        )


@pytest.fixture(autouse=True)
def few_synthetic_rows(monkeypatch):
    monkeypatch.setattr(training_set, "ELSEWHERE_ROWS", 1500)


def test_healthy_sensors_are_proven_whatever_their_gain(short, sibling):
    assert sibling.unproven([with_fault(short[0], 2, lambda x: 0.7 * x)]) == ()


@pytest.mark.parametrize(
    ("sensor", "fault", "expected"),
    [
        (3, lambda x: 0 * x + 90, "ir4 unproven (does not respond"),
        (3, lambda x: np.roll(x, 60), "ir4 unproven (does not respond"),
        (5, lambda x: np.nan * x, "ir6 unproven (gave no readings"),
        (8, lambda x: 0.5 * x, "us1 unproven (does not respond"),
    ],
)
def test_a_faulty_sensor_is_unproven(short, sibling, sensor, fault, expected):
    assert f"left {expected}" in sibling.unproven([with_fault(short[0], sensor, fault)])[0]


@short_baseline()
def test_a_sensor_that_was_never_near_a_wall_rejects_the_model(short, sibling, tmp_path):
    dataset = short[0]
    dataset = replace(dataset, trusted=dataset.trusted & (dataset.labels[:, 4] > 0.3))
    summary = calibrate([dataset], tmp_path, "table", like=sibling)
    assert not summary.accepted
    assert "ir5" in summary.verdict.partition("unproven")[0]


def test_the_prior_fills_the_distances_that_a_drive_missed(khepera):
    def true(distance):
        return 0.5 / distance**2 + 100

    knots, seen = np.geomspace(0.03, 0.4, 40), np.linspace(0.08, 0.5, 400)
    prior = PriorResponse(knots, true(knots), 2.0, 1023.0)
    readings = 1.3 * true(seen) + np.random.default_rng(0).normal(0, 2, len(seen))
    response = EmpiricalResponse(seen, readings, khepera.sensors[0], 0.4)
    response = response.completed(prior, khepera.sensors[0], 0.4)
    at = np.array([0.035, 0.05, 0.1, 0.3])
    assert response.curve(at) == pytest.approx(1.3 * true(at), rel=0.06)


@pytest.mark.slow
def test_training_begins_with_the_other_models_network(short, monkeypatch):
    for name, value in (("ROWS", 10_000), ("STEPS", 250_000)):
        monkeypatch.setattr(memory, name, value)
    first = train([short[0]])
    monkeypatch.setattr(memory, "STEPS", 1)
    second = train([short[0]], like=Sibling(first.model, short[0].robot))
    assert second.elsewhere.mape < 1.5 * first.elsewhere.mape < 15  # untrained, it is far worse


def test_a_model_of_another_kind_of_robot_is_refused(khepera, table_model, tmp_path):
    with pytest.raises(InputError, match=r"another kind of robot: its reach is 0\.4 m"):
        proxirig.train("any.csv", tmp_path, robot="epuck", pen="1x1", like=RELEASED)
    first, *rest = khepera.sensors
    for change, said in (({"angle_deg": 10}, "not placed"), ({"part": "gp2y0a41"}, "not gp2y")):
        sensors = msgspec.structs.replace(first, **change), *rest
        model = Model.load(RELEASED)
        model.info = msgspec.structs.replace(model.info, robot=khepera)
        with pytest.raises(InputError, match=said):
            Sibling(model, msgspec.structs.replace(khepera, sensors=sensors))
    with pytest.raises(InputError, match="--method memory"):
        load_sibling(table_model, khepera)


def test_a_rig_stands_for_its_latest_accepted_model(short, khepera, tmp_path):
    stored = make_rig(tmp_path) / "calibrations" / "unit1"
    write_summary(stored / "b", short[0], accepted=False)
    with pytest.raises(InputError, match="no accepted model"):
        load_sibling(tmp_path, khepera)
    write_summary(stored / "a", short[0])
    (stored / "a" / "model.onnx").write_bytes(RELEASED.read_bytes())
    assert load_sibling(tmp_path, khepera).model.content == RELEASED.read_bytes()
