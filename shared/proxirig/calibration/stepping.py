"""Feeds a graph that takes `readings`, `wheels`, `dt` and `state`, from logs or single readings."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime

from proxirig.calibration.motion import Odometry
from proxirig.files.logs import SensorLog
from proxirig.graphs.model_file import BoundSession, open_session
from proxirig.graphs.state import Array, State

ROWS_AT_ONCE = 128  # so that a graph's temporaries stay in cache
UNKNOWN = math.nan, math.nan
ROUNDING = np.array(1 + 1e-7)


Row = Sequence[float] | None
Stepper = Callable[[State, float, Sequence[float], Row, Row, Row], Sequence[Array]]
"""From the state, t, readings, ambient, wheels and velocity, to a graph's outputs for that row."""


class SteppedGraph:
    """Times and wheel positions become steps here, before float32 can round them."""

    def __init__(self, graph: bytes, odometry: Odometry) -> None:
        self._graph, self._odometry = graph, odometry
        self._one_row = open_session(graph, one_row=True)
        self._shapes = {one.name: one.shape for one in self._one_row.get_inputs()}

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        return open_session(self._graph)

    def start(self) -> State:
        """The graph's state, and the last row's time and wheel positions."""
        return {
            "graph": np.zeros(self._shapes["state"], np.float32),
            "last row": np.full(3, np.nan),
        }

    def run(self, log: SensorLog) -> Iterator[list[Array]]:
        """The graph's outputs for a whole log, a part at a time."""
        inputs, memory = self.inputs(log), self.start()["graph"]
        for start in range(0, len(log.t), ROWS_AT_ONCE):
            part = {name: x[start : start + ROWS_AT_ONCE] for name, x in inputs.items()}
            *outputs, memory = self._session.run(None, part | {"state": memory})
            yield outputs

    @np.errstate(invalid="ignore", over="ignore")
    def inputs(self, log: SensorLog) -> dict[str, Array]:
        """All but the state."""
        dt = np.diff(log.t, prepend=np.nan) if log.timed else np.full(len(log.t), np.nan)
        wheels = np.full((len(dt), 2), np.nan)
        if log.wheels is not None and self._odometry.axle:
            wheels[1:] = np.diff(log.wheels, axis=0)
        if log.velocity is not None:
            rolled = np.column_stack(self._rolled(log.velocity[:, 0], log.velocity[:, 1], dt))
            wheels = np.where(np.isfinite(wheels).all(axis=1, keepdims=True), wheels, rolled)
        inputs = {"readings": log.readings, "wheels": wheels, "dt": dt}
        if "ambient" in self._shapes:
            inputs["ambient"] = log.readings * np.nan if log.ambient is None else log.ambient
        return {name: x.astype(np.float32) for name, x in inputs.items()}

    def stepper(self) -> Stepper:
        """As `run`, in plain floats, which for one row are far quicker than arrays. Each call
        overwrites the outputs of the last."""
        graph = BoundSession(self._one_row)
        given, (*outputs, next_state) = graph.inputs, graph.outputs

        @np.errstate(over="ignore")
        def step(
            state: State,
            t: float,
            readings: Sequence[float],
            ambient: Row,
            wheels: Row,
            velocity: Row,
        ) -> list[Array]:
            then, was_left, was_right = state["last row"].tolist()
            left, right = wheels if wheels is not None and self._odometry.axle else UNKNOWN
            state["last row"][:] = t, left, right
            rolled = left - was_left, right - was_right
            if velocity is not None and not math.isfinite(sum(rolled)):
                rolled = self._rolled(velocity[0], velocity[1], t - then)
            given["readings"][0], given["wheels"][0], given["dt"][0] = readings, rolled, t - then
            if "ambient" in given:
                given["ambient"][0] = math.nan if ambient is None else ambient
            given["state"][:] = state["graph"]
            graph.run()
            state["graph"][:] = next_state
            return outputs

        return step

    def _rolled(self, v: Any, omega: Any, dt: Any) -> tuple[Any, Any]:
        turning = omega * self._odometry.wheel_base / 2
        return (v - turning) * dt, (v + turning) * dt


class SteppedDistanceGraph(SteppedGraph):
    """Its outputs are `distance`, `low` and `high` as float64, and `faulty` as a mask."""

    def __init__(self, graph: bytes, odometry: Odometry, reach: float) -> None:
        super().__init__(graph, odometry)
        self._reach = np.array(reach)

    def run(self, log: SensorLog) -> Iterator[list[Array]]:
        return map(self._widened, super().run(log))

    def stepper(self) -> Stepper:
        step = super().stepper()
        return lambda *row: self._widened(step(*row))

    def _widened(self, outputs: Sequence[Array]) -> list[Array]:
        ends = in_metres(outputs[:3], self._reach)
        return [ends[0], ends[1], ends[2], outputs[3].astype(bool)]


def in_metres(distances: Array | Sequence[Array], reach: Array | float) -> Array:
    """A graph's distances as float64. A free ray must read exactly `reach`, which float32 may have
    rounded down."""
    metres: Array = np.minimum(np.array(distances, float) * ROUNDING, reach)
    return metres


def one_row(
    t: float, readings: Sequence[float], ambient: Row, wheels: Row, velocity: Row
) -> SensorLog:
    def column(values: Row) -> Array | None:
        return None if values is None else np.array((values,), float)

    times, raw = np.array((t,), float), np.array((readings,), float)
    return SensorLog(times, raw, column(ambient), column(wheels), column(velocity))
