"""A write takes the place of a file's content, and of nothing else."""

import os

from proxirig.atomic import write_atomically


def test_a_link_stays_a_link_and_a_private_file_private(tmp_path):
    (real := tmp_path / "real.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(real)
    write_atomically(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, "new")
        assert (reader.read(), pipe.is_fifo()) == (b"new", True)
