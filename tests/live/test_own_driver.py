"""A driver from another package, behind a gateway that is a real process."""

import json
import os
import subprocess
import tomllib

from tests.manual import blocks
from tests.rigs import COMMAND, make_rig, proxirig

DRIVER = """
from proxirig.bus.messages import Sample
from proxirig.driver import Driver

class Thymio(Driver):
    def open(self): self.calls = open(f"{self.rig.folder}/calls", "a", buffering=1)
    def drive(self, left, right): print("drive", float(left), float(right), file=self.calls)
    def close(self): print("close", file=self.calls)
    def run_on(self, speed): return 0.0
    def read(self):
        print("read", file=self.calls)
        return Sample(t=self.now(), clock=self.now(), values=(7.0,) * 13)
"""


def test_it_is_found_by_entry_point_and_begins_and_ends_by_stopping(tmp_path):
    offered = tomllib.loads(blocks("docs/robots.md", "toml")[0])["project"]["entry-points"]
    ((group, entries),) = offered.items()
    (tmp_path / "my_package.py").write_text(DRIVER)
    (package := tmp_path / "toy-1.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[{group}]\nthymio = {entries['thymio']}\n")
    folder = make_rig(tmp_path / "rig", 'driver = "thymio"')
    installed = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert "khepera4" in proxirig("serve", "gateway", folder, ok=False).stderr

    with subprocess.Popen([*COMMAND, "serve", "gateway", folder], env=installed) as gateway:
        heard = proxirig("echo", folder, "readings", "--count", 1).stdout
        gateway.terminate()
    assert json.loads(heard)["values"] == [7.0] * 13
    calls = (folder / "calls").read_text().splitlines()
    assert [calls[0], *calls[-2:]] == ["drive 0.0 0.0", "drive 0.0 0.0", "close"]

    (folder / "calls").unlink()
    proxirig("halt", folder, env=installed)
    assert (folder / "calls").read_text() == "drive 0.0 0.0\nclose\n"
