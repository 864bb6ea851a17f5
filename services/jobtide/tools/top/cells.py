"""What the tables of `jobtide top` share: their form, and how they write numbers."""

import math

from rich.table import Table
from rich.text import Text

MAX_ROWS = 8


def new_table(*headers: str, left: int = 1) -> Table:
    """An empty table. The first `left` columns hold names, and the rest numbers."""
    table = Table(box=None, header_style="dim", pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < left else "right", overflow="fold")
    return table


def add_count_of_hidden_rows(table: Table, rows: int) -> None:
    if rows > MAX_ROWS:
        table.add_row(Text(f"and {rows - MAX_ROWS} more", "dim"))


def cell(value: float | None, unit: str = "", digits: int = 0) -> str:
    return "-" if value is None else f"{value:,.{digits}f}{unit}"


def short_age(seconds: float) -> str:
    """Rounded up to one unit, since the table has little room."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{math.ceil(seconds / length)}{unit}"
    return f"{math.ceil(seconds)}s"
