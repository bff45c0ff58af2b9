"""The sensors that a profile can name as its `part`: what their makers state, and their codes."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["infrared", "sonar", "tof"]


@dataclass(frozen=True)
class Part:
    name: str
    kind: Kind
    nearest: float  # the rated range, in metres
    farthest: float
    unit: Literal["cm", "mm", "counts"]  # of its raw readings
    folds_within: float = 0.0  # metres: anything nearer reads as if it were farther
    cut_off: float = 0.0  # a reading below this means that nothing is in range
    # Defaults for the sensor's keys of the same names.
    near: float | None = None
    too_near_code: float | None = None
    no_echo_code: float | None = None
    disabled_code: float | None = None


PER_METRE = {"cm": 100.0, "mm": 1000.0}  # of the units that are distances
SENSOR_DEFAULTS = "kind", "near", "too_near_code", "no_echo_code", "disabled_code"
_TABLE = (
    # The codes of these two are those of the Arduino sketch.
    Part("hc-sr04", "sonar", 0.02, 4.0, "cm", near=6, no_echo_code=0),
    Part("srf02", "sonar", 0.16, 6.0, "cm", near=18, no_echo_code=0, disabled_code=-1),
    Part("vl53l0x", "tof", 0.03, 2.0, "mm", near=60, no_echo_code=8190),
    Part("vl53l1x", "tof", 0.04, 4.0, "mm", near=60, no_echo_code=8190),
    # One zone of a row. The chip flags a bad zone in a status, which logs commonly write as -1.
    Part("vl53l5cx", "tof", 0.02, 4.0, "mm", near=60, no_echo_code=-1),
    # Sharp, on a 10-bit converter at 5 V. `near` is short of the peak, past which they fold back.
    Part("gp2y0a41", "infrared", 0.04, 0.3, "counts", folds_within=0.03, near=470),
    Part("gp2y0a21", "infrared", 0.10, 0.8, "counts", folds_within=0.06, near=520),
    Part("gp2y0a02", "infrared", 0.20, 1.5, "counts", folds_within=0.15, near=490),
    Part("khepera4-ir", "infrared", 0.002, 0.25, "counts", near=600),
    Part(
        "khepera4-sonar",
        "sonar",
        0.25,
        2.5,
        "cm",
        too_near_code=0,
        no_echo_code=1000,
        disabled_code=2000,
    ),
    Part("epuck-ir", "infrared", 0.003, 0.06, "counts", near=900),
    Part("thymio-ir", "infrared", 0.003, 0.14, "counts", cut_off=1000, near=3900),
)
PARTS = {part.name: part for part in _TABLE}


def part_named(name: str) -> Part:
    """Case, punctuation, the maker's name and an order code's suffix do not matter."""
    wanted = re.sub(r"^(sharp|st|devantech)", "", _letters_and_digits(name))
    for part in _TABLE:
        if wanted.startswith(_letters_and_digits(part.name)):
            return part
    raise ValueError(
        f"there is no part `{name}`; give the sensor's `kind` in its place, or one of "
        + ", ".join(PARTS)
    )


def _letters_and_digits(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())
