"""Poses in plain columns: t, x, y and theta, or a position and a quaternion as in TUM files."""

import math

import numpy as np

from proxirig.arrays import Floats, Mask
from proxirig.errors import InputError
from proxirig.files.cells import Kind
from proxirig.files.table import Hints, Table, plain
from proxirig.files.timeline import find_time, read_seconds
from proxirig.files.trackers import floor

Poses = tuple[Table, Floats, Floats]
TIME = "poses.t"  # its name in --column and --unit, where `t` is the sensor log's
TUM_HEADERS = ["timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw"]
HEADING_NAMES = ("heading", "yaw", "th", "angle", "orientation", "psi", "phi", "θ")
BODY_NAMES = ("name", "object", "rigid body", "marker", "marker id", "robot", "id")
WIDEST = 30.0  # m: a wider drive with no unit is more likely in cm, mm or pixels


def read_columns(table: Table) -> Poses:
    if not any(table.headers) and _is_tum(table):
        table.headers = list(TUM_HEADERS)
    table.keep(_rows_of_body(table))
    t = _times(table)
    heading = table.find("theta", *HEADING_NAMES)
    if heading is None and table.find("qw") is not None:
        turns = table.numbers([table.require(f"q{axis}") for axis in "xyzw"])
        poses = floor.on_floor(table, _lengths(table, "xyz"), floor.from_quaternions(turns), "z")
    else:
        places = _lengths(table, "xy")
        angles = _angles(table, table.require("theta") if heading is None else heading)
        poses = np.column_stack([places, angles])
    return table, t, poses


def choose_body(source: str, names: list[str], hints: Hints) -> str:
    names = list(dict.fromkeys(names))
    chosen = [name for name in names if hints.body is None or plain(name) == plain(hints.body)]
    if len(chosen) == 1:
        return chosen[0]
    problem = "tracks several bodies" if chosen else f"has no body `{hints.body or ''}`"
    listed = ", ".join(f"`{name}`" for name in names[:20])
    raise InputError(f"{source} {problem}. Choose with --body NAME from: {listed}.")


def frame_times(table: Table, column: int) -> Floats:
    if table.hints.fps:
        return table.numbers([column])[:, 0] / table.hints.fps
    if table.hints.unit(TIME):
        return read_seconds(table, column, TIME)
    raise InputError(f"{table.source} counts frames and has no times. Give their rate with --fps.")


def _is_tum(table: Table) -> bool:
    if len(table.headers) != len(TUM_HEADERS):
        return False
    sizes = np.linalg.norm(table.numbers([4, 5, 6, 7]), axis=1)
    return bool((np.abs(sizes - 1) < 0.01).mean() > 0.5)


def _times(table: Table) -> Floats:
    if (column := find_time(table, name=TIME)) is not None:
        return read_seconds(table, column, TIME)
    frames = table.find("frame", "frame number")
    return frame_times(table, table.require(TIME) if frames is None else frames)


def _lengths(table: Table, axes: str) -> Floats:
    columns = [table.require(a, f"t{a}", f"pos {a}", f"position {a}", f"{a} pos") for a in axes]
    scales = [
        table.scale(axis, column, "length") for axis, column in zip(axes, columns, strict=True)
    ]
    shared = next((scale for scale in scales if scale), None)
    values = table.numbers(columns)
    known = values[np.isfinite(values).all(axis=1)]
    span = floor.extent_of(known).max() if len(known) else 0.0
    if not shared and span > WIDEST:
        raise InputError(
            f"{table.source}: the positions span {span:.0f}, which is far for metres. Give their "
            "unit, such as --unit x=mm or --unit x=m."
        )
    return values * [scale or shared or 1.0 for scale in scales]


def _angles(table: Table, column: int) -> Floats:
    angles, scale = table.numbers([column])[:, 0], table.scale("theta", column, "angle")
    known = angles[np.isfinite(angles)]
    if not scale and len(known) > 1 and np.abs(known).max() > 2 * math.tau:
        # Radians that are never wrapped grow large too, but only by small steps.
        steps = np.abs(np.diff(known))
        if np.quantile(steps, 0.9) > 0.6 or 300 < steps.max() < 361:
            raise InputError(
                f"{table.source}: {table.title(column)} reaches {np.abs(known).max():.0f}, which "
                "looks like degrees. Add --unit theta=deg, or --unit theta=rad."
            )
    return angles * (scale or 1.0)


def _rows_of_body(table: Table) -> Mask:
    if (column := table.find("body", *BODY_NAMES)) is not None:
        names = table.text(column)
        numbered = table.kinds.get(column) is Kind.NUMBER and 2 * len(set(names)) > len(names)
        if not numbered and any(names):  # an id on every row is no body's
            body = choose_body(table.source, [name for name in names if name], table.hints)
            mine: Mask = np.array(names) == body
            return mine
    return np.ones(len(table), dtype=bool)
