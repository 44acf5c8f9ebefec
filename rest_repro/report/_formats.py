"""One table as terminal text, Markdown, LaTeX and CSV. Names stay text in each."""

import io
import re
import textwrap
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

import pandas as pd
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from rest_repro.report._table import Cell, Section, Table

_TERMINAL_WIDTH = 120
_LATEX_ROWS_PER_PAGE = 36
_LATEX_COLUMNS_PER_PAGE = 13
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After a line break these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


def _one_line(text: str) -> str:
    return "".join(" " if unicodedata.category(sign) == "Cc" else sign for sign in text)


def _heading(section: Section) -> str:
    return section.heading + (f": {section.summary}" if section.summary else "")


def wrapped(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        _one_line(text),
        _TERMINAL_WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def as_frame(table: Table) -> pd.DataFrame:
    """Every number at full precision, under names rather than labels."""
    rows = [row for section in table.sections for row in section.rows]
    keys = pd.DataFrame([section.keys | row.keys for section in table.sections for row in section.rows])
    values, sds = [], []
    for at, column in enumerate(table.columns):
        cells = [row.cells[at] for row in rows]
        if column.is_interval:
            ends = [cell.value or (None, None) for cell in cells]
            values.append(
                pd.DataFrame(ends, columns=["low", "high"], dtype=object).add_prefix(f"{column.name}_")
            )
        else:
            values.append(pd.Series([cell.value for cell in cells], name=column.name, dtype=object))
        if any(cell.sd is not None for cell in cells):
            sds.append(pd.Series([cell.sd for cell in cells], name=f"{column.name}_sd", dtype=object))
    remarks = [
        "; ".join(
            f"{column.name}: {cell.remark}"
            for column, cell in zip(table.columns, row.cells, strict=True)
            if cell.remark
        )
        for row in rows
    ]
    keys = keys.fillna("") if rows else pd.DataFrame(columns=["hub", "origin"])
    return pd.concat([keys, *values, *sds, pd.Series(remarks, name="remarks")], axis=1)


def frame_as_text(
    frame: pd.DataFrame, left: Collection[str] = ("Model", "variant", "target"), gap: int = 2
) -> str:
    """A frame of strings aligned for a terminal, under its headings. Columns not in `left` align right."""
    grid = rich.table.Table.grid(padding=(0, gap))
    for heading in frame.columns:
        grid.add_column(justify="left" if heading in left else "right")
    for row in [frame.columns, *frame.to_numpy()]:
        grid.add_row(*(Text(_one_line(text)) for text in row))
    out = io.StringIO()
    # Wide enough that no name is cut or wrapped, so that it can be copied.
    Console(file=out, width=100_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in out.getvalue().removesuffix("\n").split("\n"))


def _column_groups(widths: Sequence[int], room: int) -> list[list[int]]:
    groups: list[list[int]] = [[]]
    for column, width in enumerate(widths):
        if groups[-1] and sum(widths[other] for other in groups[-1]) + width > room:
            groups.append([])
        groups[-1].append(column)
    return groups


def as_text(table: Table, notes: Sequence[str]) -> str:
    """For a terminal. Columns that do not fit continue below."""
    header = [table.corner, *(column.heading for column in table.columns)]
    rows = [row for section in table.sections for row in section.rows]
    body = [[f"  {row.label}", *(cell.text for cell in row.cells)] for row in rows]
    first, *widths = (max(map(cell_len, column)) for column in zip(header, *body, strict=True))
    gap = 2 if first + sum(widths) + 2 * len(widths) <= _TERMINAL_WIDTH else 1

    out = [wrapped(table.title)]
    if not rows:
        out += [wrapped(_heading(section), "  ") for section in table.sections]
    for columns in _column_groups([width + gap for width in widths], _TERMINAL_WIDTH - first) if rows else ():
        part = pd.DataFrame(body, columns=header).iloc[:, [0, *(column + 1 for column in columns)]]
        lines = iter(frame_as_text(part, header[:1] if table.numeric else header, gap).split("\n"))
        out += ["", next(lines), "-" * (first + sum(widths[column] + gap for column in columns))]
        for section in table.sections:
            out += [wrapped(_heading(section)), *islice(lines, len(section.rows))]
    return "\n".join([*out, *([""] if notes else []), *(wrapped(note, "- ") for note in notes)])


def _markdown(text: str) -> str:
    text = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", text)


def _emphasised(cell: Cell, escape: Callable[[str], str], best: str, second: str) -> str:
    return ("%s", best, second)[cell.place] % escape(cell.text)


def as_markdown(table: Table) -> str:
    def line(texts: Sequence[str]) -> str:
        return f"| {' | '.join(texts)} |"

    out = [f"**{_markdown(table.title)}**", ""]
    out.append(line([_markdown(table.corner), *(_markdown(column.heading) for column in table.columns)]))
    out.append(line(["---", *["--:" if table.numeric else "---"] * len(table.columns)]))
    for section in table.sections:
        out.append(line([f"*{_markdown(_heading(section))}*", *[""] * len(table.columns)]))
        for row in section.rows:
            cells = (_emphasised(cell, _markdown, "**%s**", "<ins>%s</ins>") for cell in row.cells)
            out.append(line([_markdown(row.label), *cells]))
    return "\n".join([*out, "", *(f"- {_markdown(note)}" for note in table.notes)]).rstrip() + "\n"


def _latex_sign(sign: str) -> str:
    accented = ord(sign) < 0x180 and unicodedata.normalize("NFD", sign)[0].isascii()
    if sign in _LATEX or ord(sign) < 0x100 or accented or sign in "łŁœŒđĐ":
        return _LATEX.get(sign, sign)
    # pdfLaTeX stops at a letter that it has no font for. XeLaTeX and LuaLaTeX set it.
    return rf"\ifdefined\Umathcode {sign}\else{{(U+{ord(sign):04X})}}\fi{{}}"


def _latex(text: str) -> str:
    escaped = "".join(map(_latex_sign, unicodedata.normalize("NFC", _one_line(text))))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)


def _latex_cell(cell: Cell, numeric: bool) -> str:
    def escape(text: str) -> str:
        return re.sub(r"(?<!\S)-(?=\d)", "$-$", _latex(text)) if numeric else _latex(text)

    return _emphasised(cell, escape, r"\textbf{%s}", r"\underline{%s}")


def _latex_pages(table: Table, columns: list[int]) -> Iterator[list[str]]:
    """The body of a tabular, cut where a float would outgrow its page."""
    page: list[str] = []
    for section in table.sections:
        heading = (
            rf"\midrule \multicolumn{{{len(columns) + 1}}}{{l}}{{\textit{{{_latex(_heading(section))}}}}} \\"
        )
        if page and len(page) + len(section.rows) >= _LATEX_ROWS_PER_PAGE:
            yield page
            page = []
        page.append(heading)
        for row in section.rows:
            if len(page) >= _LATEX_ROWS_PER_PAGE:
                yield page
                page = [heading]
            cells = (_latex_cell(row.cells[column], table.numeric) for column in columns)
            page.append(" & ".join([_latex(row.label), *cells]) + r" \\")
    yield page


def as_latex(table: Table) -> str:
    """Floats to `\\input`. The notes follow the last one."""
    groups = _column_groups([1] * len(table.columns), _LATEX_COLUMNS_PER_PAGE)
    pages = [(columns, page) for columns in groups for page in _latex_pages(table, columns)]
    out = [r"% Needs \usepackage[T1]{fontenc} and \usepackage{booktabs,graphicx}."]
    for number, (columns, page) in enumerate(pages, start=1):
        headings = [table.corner, *(table.columns[column].heading for column in columns)]
        out += [
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{_latex(table.title)}{' (continued)' if number > 1 else ''}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{('r' if table.numeric else 'l') * len(columns)}}}",
            r"\toprule",
            " & ".join(map(_latex, headings)) + r" \\",
            *page,
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        if table.notes and number == len(pages):
            out += [
                r"\par\smallskip\raggedright\scriptsize",
                *(_latex(note) + r"\par" for note in table.notes),
            ]
        out.append(r"\end{table}")
    return "\n".join(out) + "\n"
