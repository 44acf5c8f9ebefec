"""One table as terminal text, Markdown, LaTeX and CSV. Names stay text in each."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

import pandas as pd
from rich.cells import cell_len

from rest_repro._columns import aligned
from rest_repro.report._table import Table

Body = list[tuple[str, list[list[str]]]]  # each section's heading and rows
_TERMINAL_WIDTH = 120
_LATEX_ROWS_PER_PAGE = 36
_LATEX_COLUMNS_PER_PAGE = 16
_LATEX_NARROW_COLUMNS = 5  # with more, a table spans both columns of a two-column page
_LATEX_LOOSE_COLUMNS = 10  # with more, the gaps shrink before the letters do
# Metrics are often named after these. The other Greek letters look like Latin ones, and have no command.
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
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
    "†": r"\textsuperscript{\dag}",
    "‡": r"\textsuperscript{\ddag}",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{MINUS SIGN}": "$-$",
    "\N{UPWARDS ARROW}": r"$\uparrow$",
    "\N{DOWNWARDS ARROW}": r"$\downarrow$",
    **{sign: rf"$\{name}$" for sign, name in zip(_GREEK, _GREEK_NAMES.split(), strict=True)},
}
# Inside a document LaTeX has let \@nodocument be \relax, and this does nothing.
_LATEX_START = r"""% Compile this file alone, or \input it.
% A document needs \usepackage[T1]{fontenc} and \usepackage{booktabs,graphicx}.
\expandafter\ifx\csname @nodocument\endcsname\relax\else
\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}\usepackage[margin=2cm]{geometry}
\def\closetablefile{\end{document}}\begin{document}\fi"""
_LATEX_END = r"\csname closetablefile\endcsname"


def _one_line(text: str) -> str:
    return "".join(" " if unicodedata.category(sign) == "Cc" else sign for sign in text)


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
    remarks: list[list[str]] = [[] for _ in rows]
    for at, (name, _, _, is_interval) in enumerate(table.columns):
        cells = [row.cells[at] for row in rows]
        if is_interval:
            ends = [cell.value or (None, None) for cell in cells]
            values.append(pd.DataFrame(ends, columns=[f"{name}_low", f"{name}_high"], dtype=object))
        else:
            values.append(pd.Series([cell.value for cell in cells], name=name, dtype=object))
        if any(cell.sd is not None for cell in cells):
            sds.append(pd.Series([cell.sd for cell in cells], name=f"{name}_sd", dtype=object))
        for own, cell in zip(remarks, cells, strict=True):
            own += [f"{name}: {cell.remark}"] if cell.remark else []
    keys = keys.fillna("") if rows else pd.DataFrame(columns=["hub", "origin"])
    return pd.concat([keys, *values, *sds, pd.Series(map("; ".join, remarks), name="remarks")], axis=1)


def _texts(
    table: Table, escape: Callable[[str], str], best: str = "%s", second: str = "%s", cited: str = " (%s)"
) -> tuple[list[str], Body]:
    """The header and the body, escaped. Each row starts with its label."""
    body = []
    for section in table.sections:
        rows = [
            [
                escape(row.label) + (cited % escape(row.citation) if row.citation else ""),
                *(("%s", best, second)[cell.place] % escape(cell.text) for cell in row.cells),
            ]
            for row in section.rows
        ]
        body.append((escape(section.heading + (f": {section.summary}" if section.summary else "")), rows))
    return [escape(table.corner), *(escape(column.heading) for column in table.columns)], body


def frame_as_text(frame: pd.DataFrame, left: Collection[str] = ("Model", "variant", "target")) -> str:
    """A frame of strings aligned for a terminal, under its headings. Columns not in `left` align right."""
    rows = [[_one_line(text) for text in row] for row in [frame.columns, *frame.to_numpy()]]
    return "\n".join(aligned(rows, [at for at, heading in enumerate(frame.columns) if heading in left]))


def _column_groups(widths: Sequence[int], room: int) -> list[list[int]]:
    """The positions of the columns that fit side by side. Each group starts with the labels, column 0."""
    groups = [[0]]
    for column in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[other] for other in groups[-1]) + widths[column] > room:
            groups.append([0])
        groups[-1].append(column)
    return groups


def as_text(table: Table, notes: Sequence[str]) -> str:
    """For a terminal. Columns that do not fit continue below."""
    header, body = _texts(table, _one_line)
    cells = [[f"  {label}", *texts] for _, rows in body for label, *texts in rows]
    first, *others = (max(map(cell_len, column)) for column in zip(header, *cells, strict=True))
    gap = 2 if first + sum(others) + 2 * len(others) <= _TERMINAL_WIDTH else 1
    widths = [first, *(width + gap for width in others)]

    out = [wrapped(table.title)]
    if not cells:
        out += [wrapped(heading, "  ") for heading, _ in body]
    for columns in _column_groups(widths, _TERMINAL_WIDTH) if cells else ():
        shown = [[row[column] for column in columns] for row in [header, *cells]]
        lines = iter(aligned(shown, [0] if table.numeric else range(len(columns)), gap))
        out += ["", next(lines), "-" * sum(widths[column] for column in columns)]
        for heading, rows in body:
            out += [*filter(None, [wrapped(heading)]), *islice(lines, len(rows))]
    return "\n".join([*out, *([""] if notes else []), *(wrapped(note, "- ") for note in notes)])


def _markdown(text: str) -> str:
    text = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", text)


def as_markdown(table: Table) -> str:
    header, body = _texts(table, _markdown, "**%s**", "<ins>%s</ins>")
    lines = [header, ["---", *["--:" if table.numeric else "---"] * len(table.columns)]]
    for heading, rows in body:
        lines += [[f"*{heading}*", *[""] * len(table.columns)], *rows] if heading else rows
    out = [f"**{_markdown(table.title)}**", "", *(f"| {' | '.join(line)} |" for line in lines), ""]
    return "\n".join([*out, *(f"- {_markdown(note)}" for note in table.notes)]).rstrip() + "\n"


def _latex_sign(sign: str) -> str:
    accented = ord(sign) < 0x180 and unicodedata.normalize("NFD", sign)[0].isascii()
    if sign in _LATEX or ord(sign) < 0x100 or accented or sign in "łŁœŒđĐ":
        return _LATEX.get(sign, sign)
    # pdfLaTeX stops at a letter that it has no font for. XeLaTeX and LuaLaTeX set it.
    return rf"\ifdefined\Umathcode {sign}\else{{(U+{ord(sign):04X})}}\fi{{}}"


def _latex(text: str) -> str:
    escaped = "".join(map(_latex_sign, unicodedata.normalize("NFC", _one_line(text))))
    # Doubled, these signs would be set as one. A number's sign is set as in mathematics.
    return re.sub(r"(?<!\S)([-+])(?=\d)", r"$\1$", re.sub(r"([-,'])(?=\1)", r"\1{}", escaped))


def _latex_pages(body: Body, columns: list[int]) -> Iterator[list[str]]:
    """The lines of a tabular, cut where a float would outgrow its page."""
    page: list[str] = []
    for title, rows in body:
        heading = rf"\midrule \multicolumn{{{len(columns)}}}{{l}}{{\textit{{{title}}}}} \\"
        heading = heading if title else r"\midrule"
        if page and len(page) + len(rows) >= _LATEX_ROWS_PER_PAGE:
            yield page
            page = []
        page.append(heading)
        for row in rows:
            if len(page) >= _LATEX_ROWS_PER_PAGE:
                yield page
                page = [heading]
            page.append(" & ".join(row[column] for column in columns) + r" \\")
    yield page


def as_latex(table: Table, name: str) -> str:
    """Floats that compile alone or inside a document. The first is `tab:<name>`; notes follow the last."""
    header, body = _texts(table, _latex, r"\textbf{%s}", r"\underline{%s}", r" {\scriptsize(%s)}")
    groups = _column_groups([1] * len(header), _LATEX_COLUMNS_PER_PAGE)
    pages = [(columns, page) for columns in groups for page in _latex_pages(body, columns)]
    out, title = [_LATEX_START], _latex(table.title)
    for number, (columns, page) in enumerate(pages, start=1):
        environment = "table*" if len(columns) > _LATEX_NARROW_COLUMNS else "table"
        gaps = r"\setlength{\tabcolsep}{3pt}" if len(columns) > _LATEX_LOOSE_COLUMNS else ""
        out += [
            rf"\begin{{{environment}}}[htbp]",
            rf"\centering\small{gaps}",
            rf"\caption{{{title} (continued)}}"
            if number > 1
            else rf"\caption{{{title}}}\label{{tab:{name}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{('r' if table.numeric else 'l') * (len(columns) - 1)}}}",
            r"\toprule",
            " & ".join(header[column] for column in columns) + r" \\",
            *page,
            r"\bottomrule",
            r"\end{tabular}}",
        ]
        if table.notes and number == len(pages):
            out.append(r"\par\smallskip\raggedright\scriptsize")
            out += [_latex(note) + r"\par" for note in table.notes]
        out.append(rf"\end{{{environment}}}")
    return "\n".join([*out, _LATEX_END]) + "\n"
