"""Recordings: cut, damaged, converted, and replayed. One short live run at the fast pace."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import msgpack
import msgspec
import pytest
from mcap.reader import make_reader

from proxirig.bus.messages import Notice, Truth
from proxirig.bus.orders import Goto, Load
from proxirig.bus.topics import TOPICS
from proxirig.bus.transport import codec
from proxirig.calibration.model import Model
from proxirig.errors import InputError
from proxirig.files.recordings.capture import recording
from proxirig.files.recordings.convert import to_csv
from proxirig.files.recordings.reader import Recording
from proxirig.files.recordings.writer import RecordingWriter
from proxirig.files.sources import read_sensor_log
from proxirig.operating import tasks
from proxirig.progress import silent
from proxirig.rig.config import load_rig
from proxirig_services.replay.check import replay
from tests.support.quick import in_process, short_baseline
from tests.support.rigs import COMMAND, make_rig, proxirig, running

EXAMPLES = Path(__file__).parents[2] / "examples"
RIG = """
pace = "fast"
simulator.camera.rate = 10
services = {dashboard = "off", trainer = "off", recorder = "off"}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, table_model):
    folder = make_rig(tmp_path_factory.mktemp("rig"), RIG)
    with running(folder) as rig, recording(load_rig(folder), folder / "run.mcap"):
        rig.client.order(Load("table", table_model.read_bytes()))
        tasks.stage(rig.client, None)
        for goal in ((0.2, 0.1), (-0.2, 0.0)):
            tasks.go_to(rig.client, Goto(tasks.new_task(), goal, 0.04), silent)
    return folder / "run.mcap"


def rewritten(source, target, change):
    """`change` is given each entry's topic and fields, and returns them or None."""
    original = Recording(source)
    with target.open("wb") as file:
        writer = RecordingWriter(file, original.rig)
        for entry in original.entries():
            if fields := change(entry.topic, msgpack.unpackb(entry.payload)):
                writer.add(entry.topic, msgpack.packb(fields), entry.time_ns)
        writer.finish()
    return target


def test_a_live_run_replays_exactly(run):
    outcome = replay(run, {})
    assert outcome.matched
    assert (
        min(
            outcome.services[name].differences.compared
            for name in ("inference", "control", "avoidance")
        )
        > 40
    )


def test_a_changed_output_is_named(run, tmp_path):
    def nudge(topic, fields):
        return (
            fields | {"v": fields["v"] + 1e-3}
            if (topic, fields["seq"]) == ("command", 20)
            else fields
        )

    said = in_process(
        "replay", rewritten(run, tmp_path / "a.mcap", nudge), "--check", ok=False
    ).stdout
    assert "avoidance first differs" in said
    assert "`command` 20: `v`" in said


@pytest.mark.parametrize(
    ("topic", "seq", "words"),
    [("ranges", 15, "`ranges` message 15"), ("command", 9, "avoidance cannot")],
)
def test_a_gap_is_named(run, tmp_path, topic, seq, words):
    path = rewritten(
        run,
        tmp_path / "a.mcap",
        lambda name, one: None if (name, one["seq"]) == (topic, seq) else one,
    )
    assert words in in_process("replay", path, "--check", ok=False).stdout


def test_without_journals_the_check_cannot_pass(run, tmp_path):
    path = rewritten(run, tmp_path / "a.mcap", lambda name, one: None if name == "journal" else one)
    assert "no checkpoint" in in_process("replay", path, "--check", ok=False).stdout


def test_a_recording_cannot_name_code_to_run(run, tmp_path):
    def rename(topic, fields):
        if topic == "journal" and fields["checkpoint"] and fields["service"] == "avoidance":
            fields["checkpoint"]["choice"] = "trap.py:Trap"
        return fields

    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    said = proxirig(
        "replay", rewritten(run, tmp_path / "a.mcap", rename), "--check", ok=False, cwd=tmp_path
    )
    assert "--service" in said.stdout
    assert not (tmp_path / "sprung").exists()


@short_baseline()
def test_another_service_or_model_shows_what_would_change(run, table_model, tmp_path, khepera):
    from proxirig.calibration.dataset import from_labelled_log
    from proxirig.calibration.training import train
    from tests.support.drives import SQUARE, simulated_drive

    said = in_process(
        "replay", run, "--service", f"avoidance={EXAMPLES}/shy_avoidance.py:Shy"
    ).stdout
    assert "command.v" in said
    assert "ranges." not in said
    other = train(
        [from_labelled_log(khepera, simulated_drive(SQUARE, 20, unit=1)[0])], "table"
    ).model
    for model, changes in ((Model.load(table_model), False), (other, True)):
        outcome = replay(run, {}, Load("other", model.content))
        assert ("ranges.distance" in outcome.services["inference"].differences.largest) == changes
        assert bool(outcome.services["avoidance"].differences.different) == changes


def test_cut_at_any_byte_all_but_the_last_second_reads_back(run, tmp_path):
    content, cut = run.read_bytes(), tmp_path / "cut.mcap"
    whole = list(Recording(run).entries())
    with run.open("rb") as file:
        chunks = make_reader(file).get_summary().chunk_indexes
    for chunk in chunks[:: len(chunks) // 8]:
        assert chunk.message_end_time - chunk.message_start_time < 1e9
        for inside in (0, 1, 5, 9, 30, chunk.chunk_length // 2, chunk.chunk_length - 1):
            for tail in (b"", bytes(4096)):  # a power cut may leave zeros
                cut.write_bytes(content[: chunk.chunk_start_offset + inside] + tail)
                read = list(Recording(cut).entries())
                assert read == whole[: len(read)]
                assert whole[len(read)].time_ns >= chunk.message_start_time
    cut.write_bytes(content[: len(content) * 3 // 4])
    assert "match" in in_process("replay", cut, "--check").stdout
    for length in range(0, chunks[0].chunk_start_offset, 97):
        cut.write_bytes(content[:length])
        with pytest.raises(InputError, match="not a"):
            Recording(cut)


def test_damage_and_foreign_files_are_named(run, tmp_path):
    with run.open("rb") as file:
        chunks = make_reader(file).get_summary().chunk_indexes
    middle, path = chunks[len(chunks) // 2], tmp_path / "bad.mcap"
    past_the_end = run.stat().st_size.to_bytes(8, "little")
    # A chunk's data, its lengths, and the length of the index after it. Some look like cuts.
    for offset, damage in [
        (middle.chunk_length // 2, bytes(range(64))),
        (45, b"\xff" * 8),
        (45, (2**60).to_bytes(8, "little")),
        (45, past_the_end),
        (41, past_the_end),
        (middle.chunk_length + 1, past_the_end),
    ]:
        content, at = bytearray(run.read_bytes()), middle.chunk_start_offset + offset
        content[at : at + len(damage)] = damage
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged near byte"):
            list(Recording(path).entries())
    path.write_bytes(run.read_bytes().replace(b"format\x01\0\0\x001", b"format\x01\0\0\x009"))
    with pytest.raises(InputError, match="Upgrade"):
        Recording(path)
    path.write_text("t,x,y\n" * 9)
    with pytest.raises(InputError, match="not an MCAP"):
        Recording(path)


def test_every_topic_exports_and_readings_make_a_sensor_log(run, tmp_path, khepera, request):
    usual = csv.field_size_limit(2**20)  # a checkpoint is one cell
    request.addfinalizer(lambda: csv.field_size_limit(usual))
    source = Recording(run)
    for topic in {entry.topic for entry in source.entries()}:
        to_csv(source, topic, tmp_path / f"{topic}.csv")
        with (tmp_path / f"{topic}.csv").open() as file:
            assert len(list(csv.DictReader(file))) == len(list(source.entries({topic})))
    log = read_sensor_log(tmp_path / "readings.csv", khepera)
    assert log.readings.tolist() == [list(one.values) for one in source.messages({"readings"})]


def test_text_stays_text_in_a_spreadsheet(run, tmp_path):
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = RecordingWriter(file, Recording(run).rig)
        notice = Notice(t=-1.0, service="x", text="=HYPERLINK(1)")
        writer.add("notice", codec.encode(TOPICS["notice"], notice, 1, 1, 0.0), 0)
        writer.finish()
    to_csv(Recording(tmp_path / "a.mcap"), "notice", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "-1.0,x,'=HYPERLINK(1),1"


def test_converting_for_viewers_and_extracting_the_model(run, tmp_path, table_model):
    in_process("convert", run, "--out", tmp_path / "view.mcap")
    with (tmp_path / "view.mcap").open("rb") as file:
        schema, channel, message = next(make_reader(file).iter_messages(topics=["truth"]))
    assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
    assert json.loads(schema.data)["properties"]["distances"] == {
        "type": "array",
        "items": {"type": "number"},
    }
    assert msgspec.json.decode(message.data, type=Truth) == next(Recording(run).messages({"truth"}))
    in_process("convert", run, "--out", tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == table_model.read_bytes()


def test_playing_onto_a_bus_with_filters(run, tmp_path):
    folder, entries = make_rig(tmp_path), list(Recording(run).entries())
    elapsed = [(one.time_ns - entries[0].time_ns) / 1e9 for one in entries if one.topic == "pose"]
    # At the fast pace the first pose may come seconds into the recording.
    start, end = elapsed[5] + 0.01, elapsed[25] + 0.01
    options = "--topic", "pose", "--start", start, "--end", end, "--speed", 20
    with subprocess.Popen(
        [*COMMAND, "echo", folder, "pose", "--count", "10"], stdout=subprocess.PIPE
    ) as echo:
        while echo.poll() is None:  # it is not known when it has begun to listen
            played = proxirig("replay", run, "--onto", folder, *options)
        heard = [json.loads(line) for line in echo.stdout]
    assert "Played 20 messages" in played.stdout
    recorded = {one.x for one in Recording(run).messages({"pose"})}
    assert len(heard) == 10
    assert all(pose["x"] in recorded for pose in heard)


def test_an_end_before_the_start_is_refused(run):
    assert "before --start" in in_process("replay", run, "--start", 5, "--end", 1, ok=False).stderr


def test_a_real_rig_neither_takes_nor_hears_a_replay(run, tmp_path):
    from proxirig.bus.transport.endpoints import REPLAY, Endpoints

    folder = make_rig(tmp_path, 'driver = "khepera4"')
    assert "real motors" in in_process("replay", run, "--onto", folder, ok=False).stderr
    endpoints = Endpoints(folder, load_rig(folder).file)
    assert REPLAY not in endpoints.publishers
    shutil.rmtree(endpoints.directory)
