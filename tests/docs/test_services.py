"""The examples of docs/services.md."""

from tests.manual import blocks


def test_the_example_service_runs():
    (example,) = blocks("docs/services.md", "python")
    exec(example, names := {})
    assert names["notices"]
