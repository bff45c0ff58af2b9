"""A Thymio's whole job on Aseba Playground, with none of our simulator or emulators.

The Playground runs in real time, so this mostly waits. `make test` runs it beside all the others.
"""

import numpy as np
import pytest

from tests.support.playground import isolated, jobs


@pytest.mark.timeout(600)
def test_a_thymio_calibrates_with_no_camera_and_then_measures_walls_and_posts(tmp_path):
    done = isolated(jobs.calibrate, str(tmp_path), timeout=550)
    assert "it stops within 4.6 cm" in done["doctor"]
    assert done["summary"]["accepted"]
    (pen,) = done["summary"]["pens"]
    assert abs(pen["axle"] - 0.094) < 0.003  # Enki's
    errors = isolated(jobs.placed_errors, done["model"])
    assert np.median(errors["walls"] + errors["posts"]) < 0.005
