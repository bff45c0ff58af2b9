"""Ruler tables that are laid out sideways, rewritten with one measurement in each row."""

import re
from dataclasses import replace

from proxirig.files.cells import Kind, kind_of, split_quantity
from proxirig.files.layout import Layout, find_layout
from proxirig.files.sheets import Sheet
from proxirig.files.units import parse_unit, split_header

_REPEAT = re.compile(r"(?i)(trial|try|run|rep|repeat|sample|attempt|test)[\s_#]*\d+")
MOST_SIDEWAYS_LINES = 30


def upright(sheet: Sheet) -> tuple[Sheet, Layout] | None:
    """The sheet and the place of its table, or None if it has none."""
    if (layout := find_layout(sheet)) is None:
        return None
    if _runs_sideways(sheet, layout):
        rows = [sheet.cells(line) for line in layout.rows]
        lines = ["\t".join(column) for column in zip(*rows, strict=False)]
        return _rewritten(sheet, layout, lines, "read each row as a column")
    by_distance = [column for column, header in enumerate(layout.headers) if _is_length(header)]
    if len(by_distance) >= 3 and 2 * len(by_distance) > len(layout.kinds):
        lines = ["distance\treading"] + [
            f"{layout.headers[column]}\t{cell}"
            for column in by_distance
            for line in layout.rows
            if (cell := "".join(sheet.cells(line)[column : column + 1]))
        ]
        return _rewritten(sheet, layout, lines, "read each column as the readings at one distance")
    repeats = [
        c for c in sorted(layout.kinds) if _REPEAT.fullmatch(split_header(layout.headers[c])[0])
    ]
    before = [column for column in sorted(layout.kinds) if column < min(repeats, default=0)]
    if len(repeats) >= 2 and before:
        rows = [sheet.cells(line) + [""] * len(layout.headers) for line in layout.rows]
        lines = ["\t".join([*(layout.headers[column] for column in before), "reading"])] + [
            "\t".join(row[c] for c in (*before, repeat))
            for row in rows
            for repeat in repeats
            if row[repeat]
        ]
        return _rewritten(
            sheet, layout, lines, f"read {len(repeats)} columns as repeats of one sensor"
        )
    return sheet, layout


def _runs_sideways(sheet: Sheet, layout: Layout) -> bool:
    most = min(len(layout.kinds), MOST_SIDEWAYS_LINES)
    if any(layout.headers) or not 2 <= len(layout.rows) < most:
        return False
    names = [next(filter(None, sheet.cells(line))) for line in layout.rows]
    return len(set(names)) == len(names) and all(kind_of(name) is Kind.TEXT for name in names)


def _is_length(header: str) -> bool:
    unit = parse_unit(split_quantity(header)[1])
    return unit is not None and unit.dimension == "length"


def _rewritten(sheet: Sheet, old: Layout, lines: list[str], how: str) -> tuple[Sheet, Layout]:
    new = replace(sheet, lines=lines, finished=True)
    if (layout := find_layout(new)) is None:
        return sheet, old
    return new, layout._replace(notes=[*old.notes, f"{sheet.source}: {how}."])
