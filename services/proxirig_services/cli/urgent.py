"""`stop` and `status`. Loading typer would take longer than all their work."""

from pathlib import Path


def answer(words: list[str]) -> bool:
    """Carries out the plain forms of the two. Any other words are left to typer."""
    options = [word for word in words if word.startswith("-")]
    match [word for word in words if word not in options], options:
        case [["stop", *folder], []] if len(folder) < 2:
            stop(Path(*folder))
        case [["status", *folder], [] | ["--json"]] if len(folder) < 2 and words[0] == "status":
            status(Path(*folder), as_json=bool(options))
        case _:
            return False
    return True


def stop(folder: Path) -> None:
    from proxirig.bus.client import Client
    from proxirig.operating.steering import stop_robot

    with Client(folder) as client:
        stop_robot(client)
    print("Stopped.")


def status(folder: Path, *, as_json: bool) -> None:
    import json

    from proxirig.bus.client import Client
    from proxirig.operating.steering import rig_status
    from proxirig_services.cli.display import status_text

    with Client(folder) as client:
        found = rig_status(client)
    print(json.dumps(found) if as_json else status_text(found))
