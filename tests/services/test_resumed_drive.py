"""A drive in parts, between which the robot was carried off and every clock was reset."""

import numpy as np
from msgspec.structs import replace

from proxirig.bus.messages import Coverage, Labelled, Pose, Readings, Task, Truth
from proxirig.bus.orders import Arm, Driven, Stage, Survey, Wander
from proxirig.calibration.dataset import load_dataset
from tests.support.drives import SQUARE
from tests.support.rigs import stepped


def drive(folder, seconds, start, earlier, finish):
    """On a rig that has just started."""
    runner, _ = stepped("labeler", "control", "avoidance", folder=folder)
    runner.order(Stage(replace(SQUARE, start=start)))
    runner.run(0.2)
    seen = {kind: runner.watch(kind) for kind in (Truth, Task, Coverage, Labelled, Readings, Pose)}
    for order in (Survey("it", SQUARE, earlier=earlier), Arm("it"), Wander("it", seconds)):
        runner.order(order)
    runner.run(seconds + (1 if finish else -0.1), until=lambda: seen[Task][-1].state != "running")
    return seen


def test_parts_too_short_by_themselves_give_true_labels_together(tmp_path):
    parts, truths, shares, heading = [], {}, [], 0.0
    for number, seconds in enumerate((12, 12, 12)):
        start = (0.2 - 0.2 * number, 0.1 * number, heading + 2.2)
        seen = drive(tmp_path, seconds, start, tuple(parts), finish=number == 2)
        parts.append(Driven(tuple(seen[Readings]), tuple(seen[Pose])))
        at = {one.t: one.distances for one in seen[Truth]}
        truths |= {one.values: at[one.t] for one in seen[Readings]}
        shares += [one.share for one in seen[Coverage]]
        heading = seen[Pose][-1].theta
    assert min(np.diff(shares)) > -0.02  # the coverage carries over
    assert not seen[Labelled][-1].error
    dataset = load_dataset(tmp_path / seen[Labelled][-1].dataset)
    errors = np.abs(dataset.labels - [truths[tuple(row)] for row in dataset.log.readings.tolist()])
    assert dataset.trusted.sum() > 0.9 * sum(len(part.readings) for part in parts)
    assert np.percentile(errors[dataset.trusted], 95) < 0.004


def test_the_labeler_does_not_make_a_moved_folder_anew(tmp_path, monkeypatch):
    monkeypatch.setattr("proxirig.calibration.labels.label_drive", lambda *_: None)
    seen = drive(tmp_path / "moved", 1, (0, 0, 0), (), finish=True)
    assert "was moved or deleted" in seen[Labelled][-1].error
    assert not (tmp_path / "moved").exists()
