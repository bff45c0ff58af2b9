"""Files in, results out: what the commands `label`, `train`, `predict` and `evaluate` do."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from proxirig.arrays import Floats
from proxirig.atomic import refuse_to_replace, write_atomically
from proxirig.calibration.dataset import Dataset, from_labelled_log
from proxirig.calibration.model import Estimate, Model
from proxirig.calibration.ruler.given import files_in
from proxirig.calibration.ruler.reading import (
    DRIVE_DISTANCES,
    read_ruler_tables,
    read_with_given_distances,
)
from proxirig.calibration.scores import Scores, score
from proxirig.calibration.summary import Summary
from proxirig.errors import InputError, extras_explained
from proxirig.files import File, Files
from proxirig.files.bags.formats import is_bag
from proxirig.files.drives import LidarLog, OpenedDrive, open_drive
from proxirig.files.hints import NO_HINTS, Hints
from proxirig.files.logs import PoseLog, SensorLog
from proxirig.files.sources import is_recording, is_table, read_any_poses, read_sensor_log
from proxirig.progress import Progress, Tell, part_of, silent, warn
from proxirig.reports.folder import check_folder
from proxirig.world.arena import load_arena, parse_pen
from proxirig.world.robot import Robot, load_robot


def load_model(path: File) -> Model:
    """A model file, or the one in a folder that `train` wrote."""
    return Model.load(path)


def read_log(
    path: File, robot: Robot | File, *, hints: Hints = NO_HINTS, tell: Tell = warn
) -> SensorLog:
    log = read_sensor_log(Path(path), _robot(robot), hints)
    _tell_notes(log, tell)
    return log


def read_poses(path: File, *, hints: Hints = NO_HINTS, tell: Tell = warn) -> PoseLog:
    poses = read_any_poses(Path(path), hints)
    _tell_notes(poses, tell)
    return poses


def profile(bag: File, out: File, *, force: bool = False, tell: Tell = warn) -> list[str]:
    """Writes a robot profile from a bag's range topics and transforms. Returns the names of the
    sensors that it placed, and tells of each topic that it could not."""
    from proxirig.files.bags.bag import Bag
    from proxirig.files.bags.profile import draft_profile

    if not is_bag(Path(bag)):
        problem = "is not a ROS bag" if Path(bag).exists() else "does not exist"
        raise InputError(f"{bag} {problem}. Give a .bag, .db3 or .mcap file, or a bag's folder.")
    refuse_to_replace(Path(out), force=force)
    draft = draft_profile(Bag(Path(bag)))
    write_atomically(Path(out), draft.text())
    _tell_all([*draft.bag.notes, *(f"Not placed: {line}." for line in draft.unplaced())], tell)
    return [sensor.keys["name"] for sensor in draft.placed]


@extras_explained()
def label(
    log: File,
    *,
    robot: Robot | File | None = None,
    poses: File | None = None,
    arena: File | None = None,
    pen: str | None = None,
    from_wall: float | None = None,
    to_wall: float | None = None,
    may_be_short: bool = False,
    hints: Hints = NO_HINTS,
    tell: Tell = warn,
    progress: Progress = silent,
) -> Dataset:
    """The drive with its true distances. They come from poses and an arena; from the wheels in an
    arena, or in a `pen` such as "0.8x0.6"; from the wheels and the metres to a wall in the first or
    last row; or else from a bag's lidar or the log's own columns. A recording brings its robot,
    poses and arena, and any of them can be overridden. For a bag, `poses` may name one of its
    topics or frames. A drive in a pen `may_be_short` if it is for `train` with `like`."""
    from proxirig.calibration import labels

    at_wall = from_wall is not None or to_wall is not None
    if (arena is not None) + (pen is not None) + at_wall > 1 or (at_wall and poses is not None):
        raise InputError(
            "Give only one of --arena, --pen, or a distance to a wall. The last takes no --poses."
        )
    room = load_arena(Path(arena)) if arena is not None else None if pen is None else parse_pen(pen)
    if poses is not None and room is None and not is_recording(Path(log)):
        raise InputError(f"To label {log} with a tracker, give both --poses and --arena.")
    by_itself = room is None and poses is None and not at_wall
    drive = open_drive(
        Path(log),
        None if robot is None else _robot(robot),
        None if poses is None else Path(poses),
        hints,
        labels=by_itself,
    )
    robot, readings, room = drive.robot, drive.log, room or drive.arena
    _tell_notes(readings, tell)
    if at_wall:
        return labels.label_at_wall(robot, readings, from_wall, to_wall)
    if by_itself and drive.read_lidar:
        return _label_by_lidar(drive, drive.read_lidar(), tell, progress)
    if room is None:
        return from_labelled_log(robot, readings)
    if drive.poses is None or (pen is not None and poses is None):
        return labels.label_in_pen(robot, readings, room, progress, may_be_short=may_be_short)
    _tell_notes(drive.poses, tell)
    return labels.label_drive(robot, readings, drive.poses, room, progress)


@extras_explained()
def train(
    logs: Files,
    out: File,
    *,
    robot: Robot | File | None = None,
    poses: Files = (),
    arena: Files = (),
    pen: str | None = None,
    from_wall: float | None = None,
    to_wall: float | None = None,
    method: str = "default",
    target: str | None = None,
    like: File | None = None,
    seed: int = 0,
    force: bool = False,
    hints: Hints = NO_HINTS,
    tell: Tell = warn,
    progress: Progress = silent,
) -> Summary:
    """Writes model.onnx, report.html and summary.json. With no robot, logs are ruler tables.
    With the model of a robot that it is `like`, a short drive will do."""
    from proxirig.calibration import results
    from proxirig.calibration.chips import chip_named
    from proxirig.calibration.sibling import load_sibling
    from proxirig.calibration.training import method_named

    paths, folder, chosen = _paths(logs), Path(out), method_named(method)
    chip = chip_named(target, chosen)
    check_folder(folder, force=force)
    if not paths:
        raise InputError("There is nothing to train on. Give at least one log.")
    if like is not None and robot is not None:
        load_sibling(like, _robot(robot))  # refused before the labelling, which may fail for it
    to_label = poses or arena or (pen, from_wall, to_wall) != (None, None, None)
    tables_only = not to_label and all(map(is_table, paths))
    no_profile = tables_only and robot is None
    if tables_only:
        datasets = _labelled(paths, robot, hints, tell)
    else:
        each = zip(
            paths, _one_each(paths, poses, "poses"), _one_each(paths, arena, "arena"), strict=True
        )
        datasets = []
        for path, tracked, room in each:
            # Of a bag in several parts, only the first has the fixed transforms.
            first = datasets[0].robot if datasets and is_bag(path) else None
            dataset = label(
                path,
                robot=robot or first,
                poses=tracked,
                arena=room,
                pen=pen,
                from_wall=from_wall,
                to_wall=to_wall,
                may_be_short=like is not None,
                hints=hints,
                tell=tell,
                progress=part_of(progress, 0, 0.05),
            )
            datasets.append(dataset)
    sibling = None if like is None else load_sibling(like, datasets[0].robot)
    if chosen != "paper" and not sibling and all(map(_is_ruler_table, datasets)):
        from proxirig.calibration.ruler.calibrate import calibrate_ruler

        fit = "table" if chosen == "table" else "curve"
        return calibrate_ruler(datasets, folder, fit, force, progress, ray_per_sensor=no_profile)
    return results.calibrate(
        datasets, folder, method, seed, force, part_of(progress, 0.05, 1), chip=chip, like=sibling
    )


def predict(
    model: Model, log: File, *, hints: Hints = NO_HINTS, tell: Tell = warn
) -> tuple[Floats, Estimate]:
    """The time and the estimate of each row, in the file's order."""
    readings = read_sensor_log(Path(log), model.info.robot, hints, labels=False)
    _tell_notes(readings, tell)
    estimate = model.run(readings)
    names, shares = model.info.robot.sensor_names, estimate.faulty.mean(axis=0)
    _tell_all(
        (
            f"{readings.source}: {name} is missing, dead, stuck or outside the range that the "
            f"model was trained on in {share:.1%} of the rows."
            for name, share in zip(names, shares, strict=True)
            if share > 0.01
        ),
        tell,
    )
    rows = slice(None) if readings.as_written is None else readings.as_written
    return readings.t[rows], Estimate._make(column[rows] for column in estimate)


def evaluate(model: Model, logs: Files, *, hints: Hints = NO_HINTS, tell: Tell = warn) -> Scores:
    """Over every row and ray of the labelled logs."""
    truths, estimates, robot = [], [], model.info.robot
    if model.info.features.reading_bands:  # a table has the truth of the fused distance only
        robot = msgspec.structs.replace(robot, rays=robot.rays[:1])
    for dataset in _labelled(_paths(logs), robot, hints, tell):
        known = dataset.log.distances
        truths.append(
            known
            if known is not None
            else np.where(dataset.trusted[:, None], dataset.labels, np.nan)
        )
        estimates.append(model.run(dataset.log).distance[:, : len(robot.rays)])
    if not truths:
        raise InputError("There is nothing to score. Give at least one labelled log.")
    return score(np.concatenate(truths), np.concatenate(estimates), model.info.robot.reach)


def _label_by_lidar(drive: OpenedDrive, lidar: LidarLog, tell: Tell, progress: Progress) -> Dataset:
    from proxirig.calibration.labels import label_with_lidar

    scans, odometry, mount, notes = lidar
    _tell_all(notes, tell)
    dataset = label_with_lidar(drive.robot, drive.log, scans, odometry, mount, progress)
    if mount is None and dataset.lidar:
        # The model keeps it, for a later drive that is too short or too straight to show it.
        x, y, angle = dataset.lidar.fit.mount
        ros = msgspec.structs.replace(drive.robot.ros, lidar=(x, y, float(np.degrees(angle))))
        return replace(dataset, robot=msgspec.structs.replace(drive.robot, ros=ros))
    return dataset


def _labelled(
    paths: list[Path], robot: Robot | File | None, hints: Hints, tell: Tell
) -> list[Dataset]:
    """Logs that hold their true distances, or get them from their names or the hints."""
    if robot is None:
        datasets = read_ruler_tables(paths, hints)
    elif not all(map(is_table, paths)) or not (
        datasets := read_with_given_distances(paths, _robot(robot), hints)
    ):
        files = files_in(paths, []) if all(map(is_table, paths)) else paths
        return [label(file, robot=robot, hints=hints, tell=tell) for file in files]
    for dataset in datasets:
        _tell_notes(dataset.log, tell)
    return datasets


def _tell_notes(log: SensorLog | PoseLog, tell: Tell) -> None:
    """The list of columns that were used is no warning, so it goes only to a caller's `tell`."""
    _tell_all([log.taken] * bool(log.taken and tell is not warn) + [*log.notes], tell)


def _robot(robot: Robot | File) -> Robot:
    return robot if isinstance(robot, Robot) else load_robot(robot)


def _paths(files: Files) -> list[Path]:
    return [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]


def _one_each(logs: list[Path], files: Files, option: str) -> Sequence[Path | None]:
    paths = _paths(files)
    if len(paths) not in (0, 1, len(logs)):
        raise InputError(f"Give --{option} once, or once for each of the {len(logs)} logs.")
    return paths * (len(logs) // len(paths)) if paths else [None] * len(logs)


def _is_ruler_table(dataset: Dataset) -> bool:
    driven = dataset.log.timed and len(np.unique(dataset.labels)) >= DRIVE_DISTANCES
    return len(dataset.robot.rays) == 1 and dataset.poses is None and not driven


def _tell_all(notes: Iterable[str], tell: Tell) -> None:
    for note in notes:
        tell(note)
