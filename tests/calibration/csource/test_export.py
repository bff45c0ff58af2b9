"""Exported C against onnxruntime: built by gcc, and by avr-gcc for a simulated ATmega328P."""

import json
import re
import runpy
from contextlib import contextmanager

import msgspec
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import proxirig
from proxirig.bus.runtime.store import recall
from proxirig.calibration.actions.examples import ActionExamples
from proxirig.calibration.actions.model import SITUATIONS_MODEL, ActionInfo, ActionModel
from proxirig.calibration.actions.training import learn
from proxirig.calibration.chips import CHIPS, RATE, SHARE, chip_named
from proxirig.calibration.csource.library import export_c
from proxirig.calibration.csource.micropython import export_micropython
from proxirig.calibration.csource.tables import find_piecewise_lines
from proxirig.calibration.dataset import Dataset, from_labelled_log, load_dataset
from proxirig.calibration.layout import slots
from proxirig.calibration.methods import memory, paper, samples, snapshot, training_set
from proxirig.calibration.model import Model
from proxirig.calibration.training import train, train_each
from proxirig.errors import InputError
from proxirig.graphs.building import Graph
from proxirig.progress import silent
from proxirig.rig.config import load_rig
from tests.calibration.csource import builds
from tests.calibration.methods.reference import RANGER, swinging
from tests.support.drives import SQUARE, simulated_drive
from tests.support.manual import ROOT
from tests.support.quick import in_process

UNO = CHIPS["atmega328p"]
TENTH_OF_A_MM = 1e-4
V1 = ROOT / "tests/formats/v1"
WITHOUT_MEMORY = ["table", "paper", "snapshot"]


@pytest.fixture(scope="module")
def drive(khepera):
    log, poses = simulated_drive(SQUARE, 30)
    return Dataset(khepera, log, log.distances, np.ones(len(log.t), bool), poses, SQUARE)


@contextmanager
def in_haste():
    """The arithmetic is the same however little a network has learned."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(paper, "MAX_STEPS", 8)
        monkeypatch.setattr(samples, "ROWS_AT_ONCE", 1000)
        monkeypatch.setattr(training_set, "ELSEWHERE_ROWS", 1000)
        for method in (snapshot, memory):
            monkeypatch.setattr(method, "ROWS", 1000)
            monkeypatch.setattr(method, "STEPS", 1)
        yield


def exported(model, tmp_path, **options):
    (tmp_path / "model.onnx").write_bytes(model.content)
    export_c(tmp_path, tmp_path / "library", **options)
    return tmp_path / "library"


def readings_like(rows):
    """10,000: those met, and others that reach past both ends of them."""
    span = np.ptp(rows, axis=0) / 5
    shape = 10_000 - len(rows), rows.shape[1]
    others = np.random.default_rng(0).uniform(rows.min(0) - span, rows.max(0) + span, shape)
    return np.vstack([rows, others])


def check_both_builds(model, folder, readings):
    expected = builds.onnx_answers(model, readings)
    assert len(np.unique(expected)) > 2
    assert np.abs(builds.on_this_computer(folder, readings) - expected).max() < TENTH_OF_A_MM
    chip = builds.on_atmega328p(folder, readings[::1250])
    assert np.abs(chip.answers - expected[::1250]).max() < TENTH_OF_A_MM
    assert chip.ram < 1024
    assert chip.cycles.max() < UNO.hertz / RATE
    return chip


def with_every_unit_active(model):
    """The C code skips a unit whose output is zero. Here none is."""
    proto = onnx.load_from_string(model.content)
    for node in proto.graph.node:
        node.op_type = node.op_type.replace("Relu", "Neg")
    return Model.describing(proto.SerializeToString(), model.info)


@pytest.fixture(scope="module")
def without_memory(drive):
    with in_haste():
        trainings = train_each([drive], dict.fromkeys(WITHOUT_MEMORY, silent), chip=UNO)
    return {method: training.model for method, training in trainings.items()}


@pytest.mark.parametrize("method", WITHOUT_MEMORY)
def test_distances_match_onnxruntime_and_fit_the_chip(method, without_memory, drive, tmp_path):
    model = without_memory[method]
    chip = check_both_builds(model, exported(model, tmp_path), readings_like(drive.log.readings))
    assert chip.flash < 20_000
    gaps = np.tile(drive.log.readings[0], (3, 1))
    gaps[0, 1], gaps[1, 8], gaps[2, 8] = np.nan, np.inf, 2000  # ir2, and us1 twice
    blind = builds.on_this_computer(tmp_path / "library", gaps) == 0
    assert blind[[0, 1, 2], [1, 0, 0]].all()
    if method == "snapshot":
        assert blind.sum() == 3
        assert "int8_t weights" in next(tmp_path.rglob("*_model.c")).read_text()
        folder = exported(with_every_unit_active(model), tmp_path, force=True)
        slowest = builds.on_atmega328p(folder, drive.log.readings[::200]).cycles
        assert chip.cycles.max() < slowest.max() < SHARE * UNO.hertz / RATE


def test_a_ruler_table_of_two_sensors_and_its_example_sketch(tmp_path):
    cm = np.arange(10.0, 61, 5)
    noise = np.random.default_rng(1).normal(1, 0.01, (2, len(cm)))
    rows = np.column_stack([cm, 5000 / (cm + 3) * noise[0], 58 * cm * noise[1]]).round()
    np.savetxt(tmp_path / "t.csv", rows, "%g", ",", header="distance (cm),ir,echo", comments="")
    proxirig.train(tmp_path / "t.csv", tmp_path / "ruler")
    model = proxirig.load_model(tmp_path / "ruler")
    folder = exported(model, tmp_path)
    check_both_builds(model, folder, readings_like(rows[:, 1:]))
    fused_and_each = builds.run_sketch(folder, "152, 2900\n")[0].split(",")
    assert list(map(float, fused_and_each)) == pytest.approx([0.3, 0.3, 0.5], abs=0.01)

    gaps = builds.on_this_computer(folder, np.array([[np.nan, 2900], [np.nan, np.nan]]))
    assert gaps.tolist() == [pytest.approx([0.5, 0, 0.5], abs=0.01), [0, 0, 0]]

    in_process("export", tmp_path / "ruler", "--micropython", tmp_path / "curve.py")
    assert "import" not in (tmp_path / "curve.py").read_text()
    curves, readings = runpy.run_path(tmp_path / "curve.py"), readings_like(rows[:, 1:])[:500]
    expected = builds.onnx_answers(model, readings)
    for sensor, curve in enumerate((curves["distance_ir"], curves["distance_echo"])):
        assert [*map(curve, readings[:, sensor])] == pytest.approx(
            expected[:, 1 + sensor], abs=1e-5
        )
        assert [*map(curve, (None, np.nan, np.inf))] == [0, 0, model.info.robot.reach]


def test_the_second_papers_network_is_under_200_lines(tmp_path):
    said = in_process("export", SITUATIONS_MODEL, "--c", tmp_path / "My Robot").stdout
    folder = tmp_path / "My Robot"
    assert "my_robot_action()" in said
    text = "".join(path.read_text() for path in folder.rglob("*.*"))
    assert len(text.splitlines()) < 200
    assert set(re.findall(r"#include <(.*)>", (folder / "src/my_robot_model.c").read_text())) == {
        *("math.h", "stdint.h", "avr/pgmspace.h")
    }
    readings = np.random.default_rng(0).uniform(0, 0.6, (10_000, 3))
    check_both_builds(ActionModel.load(SITUATIONS_MODEL), folder, readings)
    assert builds.run_sketch(folder, "0.2 0.3 1\n")[0] == "right"
    no_action = len(ActionModel.load(SITUATIONS_MODEL).info.outputs)
    assert builds.on_this_computer(folder, np.array([[np.nan, 1, 1]])) == no_action


@pytest.mark.parametrize(("noise", "parts"), [(0.0, [0.4]), (0.3, [0.3, 0.7])])
def test_trees_match_whatever_the_columns_are_called(noise, parts, tmp_path):
    random = np.random.default_rng(0)
    values = random.uniform(0, 9, (400, 5)).round(1)
    level = values[:, 1:4].min(axis=1) + noise * (values.sum(axis=1) + random.normal(0, 5, 400))
    names = np.array(['"); system("x', "*/ ??/ \\", "grün\n%s"])
    actions = names[np.digitize(level, np.quantile(level, parts))].tolist()
    inputs = "a b", "a-b", "*/", "1", "距離"
    model, summary = learn(ActionExamples("made up", inputs, values, actions))
    assert ("one decision tree" in summary.verdict) == (noise == 0)
    folder, readings = exported(model, tmp_path, name="2 int*/"), readings_like(values)
    readings[::2] = readings[::2].round(1) + 0.05  # on the very limits
    assert (builds.on_this_computer(folder, readings) == builds.onnx_answers(model, readings)).all()
    if not noise:
        line = " ".join(map(str, values[actions.index(names[0])])) + "\n"
        assert builds.run_sketch(folder, line)[0] == names[0]


def test_a_tracking_filter_with_integer_weights_matches_in_c(tmp_path):
    with in_haste():
        model = train([from_labelled_log(RANGER, swinging(20))], chip=CHIPS["rp2040"]).model
    log, folder = swinging(seed=1), exported(model, tmp_path)
    log.readings[300:320], log.readings[600:], log.t[900:] = (
        np.nan,
        log.readings[600:] / 2,
        log.t[900:] + 9,
    )
    inputs = np.column_stack(
        [log.readings, np.full((len(log.t), 2), np.nan), np.diff(log.t, prepend=0)]
    )
    assert "int8_t weights" in (folder / "src/library_model.c").read_text()
    in_c = builds.on_this_computer(folder, inputs)
    np.testing.assert_allclose(in_c, np.hstack(model.run(log)), atol=TENTH_OF_A_MM)

    (sketch,) = folder.glob("examples/*/*.ino")
    builds.check_sketch(folder, sketch)
    assert json.loads((folder / "library.json").read_text())["headers"] == "library_model.h"


def test_released_models_export_unless_their_features_are_outside_the_graph(tmp_path):
    with pytest.raises(InputError, match="again, and export the new model"):
        export_c(V1 / "memory.onnx", tmp_path / "library")
    assert not (tmp_path / "library").exists()
    table, readings = (
        Model(recall(load_rig(V1), "inference").onnx),
        load_dataset(V1 / "dataset.npz").log.readings,
    )
    in_c = builds.on_this_computer(exported(table, tmp_path), readings)
    np.testing.assert_allclose(in_c, builds.onnx_answers(table, readings), atol=1e-6)
    with pytest.raises(InputError, match="not from a ruler table"):
        export_micropython(tmp_path, tmp_path / "curve.py")


def test_an_edited_sketch_is_kept_unless_forced(tmp_path):
    for _ in range(2):
        export_c(SITUATIONS_MODEL, tmp_path)
    (sketch,) = tmp_path.rglob("*.ino")
    sketch.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        export_c(SITUATIONS_MODEL, tmp_path)
    assert sketch.read_text() == "mine"
    export_c(SITUATIONS_MODEL, tmp_path, force=True)
    assert "void loop()" in sketch.read_text()


def test_an_unknown_operation_is_named(tmp_path):
    graph, trial = Graph("readings", [2]), np.ones((1, 2))
    content = graph.export(graph.op("Cos", graph.input), "scores", trial, np.cos(trial))
    info = ActionInfo(method="own", inputs=("a", "b"), outputs=("x", "y"), usual=(0, 0))
    with pytest.raises(InputError, match="operation Cos"):
        exported(ActionModel.describing(content, info), tmp_path)


def test_a_target_that_cannot_be_met_is_refused(khepera):
    with pytest.raises(InputError, match="atmega328p"):
        chip_named("z80", "snapshot")
    with pytest.raises(InputError, match="--method snapshot"):
        chip_named("ATmega328P", "memory")
    rays = [msgspec.structs.replace(khepera.rays[0], name=f"r{n}") for n in range(40)]
    robot = msgspec.structs.replace(khepera, rays=tuple(rays))
    with pytest.raises(InputError, match="too many"):
        UNO.snapshot_for(robot, slots(robot))
    with pytest.raises(InputError, match="not `table`"):
        chip_named("esp32", "table")
    with pytest.raises(InputError, match="--method snapshot"):
        CHIPS["rp2040"].memory_for(robot, (100, 96, 64, 9), 104)


@given(st.lists(st.sets(st.integers(-(10**6), 10**6), min_size=1, max_size=9), min_size=1))
def test_piecewise_lines_are_read_back_from_their_ramps(lines):
    knots = [np.array(sorted(line)) / 64 for line in lines]
    values = [np.round(np.sin(line), 1) for line in knots]
    graph = Graph("readings", [len(lines)])
    trial = np.column_stack([np.resize([*line, *(line + 0.25), -1e5], 19) for line in knots])
    expected = 2 + np.column_stack(list(map(np.interp, trial.T, knots, values)))
    x = graph.op("Add", graph.piecewise(graph.input, knots, values), 2.0)
    made = onnx.load_from_string(graph.export(x, "y", trial, expected)).graph
    constants = {one.name: onnx.numpy_helper.to_array(one) for one in made.initializer}
    (found,) = find_piecewise_lines(made, constants)[1].values()
    assert np.allclose(2 + np.column_stack(list(map(np.interp, trial.T, *found))), expected)
