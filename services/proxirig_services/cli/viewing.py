"""Showing the dashboard's page in the browser."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from proxirig_services.cli.progress import progress_bar

commands = typer.Typer()


@commands.command()
def view(
    file: Path,
    port: Annotated[int | None, typer.Option(min=0, max=65_535, help="Of 127.0.0.1.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, if run in a terminal.")] = True,
) -> None:
    """Play a recording in the dashboard's page, with pause and seek, until Ctrl-C."""
    from proxirig_services.dashboard.door import DashboardSettings, open_door
    from proxirig_services.dashboard.playback import Playback
    from proxirig_services.dashboard.server import serve

    file = file / "run.mcap" if file.is_dir() else file
    with progress_bar() as progress:
        playback = Playback(file, progress)
    door = open_door(DashboardSettings(port=port), file)
    if not playback.reel.whole:
        print(f"{file} is cut short or damaged. It plays as far as it is sound.")
    show_page(door.url, "recording", browser=browser)
    with suppress(KeyboardInterrupt):
        serve(playback, door)


def show_page(url: str, what: str = "dashboard", *, browser: bool = True) -> None:
    print(f"The {what} is at {url}", flush=True)
    if browser and os.isatty(1):  # not sys.stdout, which a progress bar replaces
        typer.launch(url)
