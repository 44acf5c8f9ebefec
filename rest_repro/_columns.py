"""Rows of text as aligned columns, for a terminal or a pipe."""

from collections.abc import Container, Sequence

from rich.cells import cell_len


def aligned(rows: Sequence[Sequence[str]], left: Container[int], gap: int = 2) -> list[str]:
    """A line for each row, never cut or wrapped. Columns whose position is not in `left` align right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, text: str) -> str:
        padding = " " * (widths[column] - cell_len(text))
        return text + padding if column in left else padding + text

    return [(" " * gap).join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
