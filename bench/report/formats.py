"""The leaderboard as Markdown, LaTeX and CSV."""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl

from bench.core.text import escape_markdown, to_csv_bytes
from bench.evaluation.ranking import Ranking
from bench.report import leaderboard_text
from bench.report.tables import TextTable

LATEX_SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*`-"},  # which would combine with the preceding token
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "\N{MINUS SIGN}": "$-$",
    "±": r"$\pm$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
LATEX_ACCENTS = {
    "\u0300": "`",
    "\u0301": "'",
    "\u0302": "^",
    "\u0303": "~",
    "\u0308": '"',
    "\u030a": "r",
    "\u0327": "c",
}


def to_csv(rankings: Sequence[Ranking]) -> bytes:
    """Return a row per board, entry and horizon, and one for each entry's mean."""
    rows = [row | {"horizon": str(row["horizon"])} for ranking in rankings for row in ranking.to_rows()]
    return to_csv_bytes(pl.DataFrame(rows, infer_schema_length=None).fill_nan(None), float_precision=6)


def to_markdown(rankings: Sequence[Ranking]) -> str:
    """Return a document with a section per board, including the commands that reproduce its rows."""
    blocks = ["# Leaderboard", escape_markdown(leaderboard_text.LEGEND)]
    for ranking in rankings:
        board = ranking.board
        blocks += [
            f"## {escape_markdown(board.title)}",
            f"Result: {escape_markdown(leaderboard_text.format_verdict(ranking))}",
            escape_markdown(leaderboard_text.format_subtitle(ranking)),
            *map(_format_markdown_table, leaderboard_text.build_tables(ranking)),
            *(f"Note: {escape_markdown(note)}" for note in leaderboard_text.list_notes(ranking)),
        ]
        if board.fetch_command:
            blocks.append(f"`{board.fetch_command}` downloads the data, after which `--data` can be omitted.")
        blocks.append("To reproduce the rows, with DATA as your copy of the data:")
        blocks.append(
            "\n".join(f"    {line}" for entry in ranking.entries for line in entry.format_command().splitlines())
        )
    return "\n\n".join(blocks) + "\n"


def _format_markdown_table(table: TextTable) -> str:
    alignments = ["---" if table.is_text_column(index) else "---:" for index in range(len(table.columns))]
    header, *rows = (list(map(escape_markdown, row)) for row in (table.columns, *table.rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignments, *rows))


def to_latex(rankings: Sequence[Ranking]) -> str:
    """Return a table environment per board. It needs no LaTeX package."""
    blocks = []
    for ranking in rankings:
        caption = f"{ranking.board.title}. {leaderboard_text.format_subtitle(ranking)} {leaderboard_text.MARKER_LEGEND}"
        summary, *other_tables = leaderboard_text.build_tables(ranking)
        cut_marks = [leaderboard_text.get_cut_mark(ranking, entry) for entry in ranking.entries]
        if any(cut_marks):
            caption += f" {leaderboard_text.CUT_LEGEND}"
        if any(map(ranking.is_scored_as_certain, ranking.entries)):
            caption += f" {leaderboard_text.format_certainty_legend(ranking.metric)}"
        # Five columns fit a page. The fit time is not among them, so its mark moves to the model's name.
        rows = [
            [rank, name + cut_mark, *cells[:3]]
            for cut_mark, (rank, name, *cells) in zip(cut_marks, summary.rows, strict=True)
        ]
        narrow_summary = TextTable(summary.columns[:5], rows, summary.text_column_count)
        tables = "\n\n\\medskip\n".join(map(_format_latex_table, [narrow_summary, *other_tables]))
        blocks.append(
            f"\\begin{{table}}\n\\centering\\small\n\\caption{{{escape_latex(caption)}}}\n{tables}\n\\end{{table}}\n"
        )
    return "\n".join(blocks)


def _format_latex_table(table: TextTable) -> str:
    alignments = "".join("l" if table.is_text_column(index) else "r" for index in range(len(table.columns)))
    header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in (table.columns, *table.rows))
    return "\n".join(
        [f"\\begin{{tabular}}{{{alignments}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    )


def escape_latex(text: str) -> str:
    """Return `text` as ASCII LaTeX. A character that plain LaTeX cannot typeset is shown as its code point."""
    normalized = " ".join(unicodedata.normalize("NFC", text).split())
    with_minus_signs = re.sub(r"(?<!\S)-(?=\d)", "\N{MINUS SIGN}", normalized)
    return "".join(map(_escape_latex_character, with_minus_signs))


def _escape_latex_character(character: str) -> str:
    if character in LATEX_SYMBOLS or " " <= character <= "~":
        return LATEX_SYMBOLS.get(character, character)
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in LATEX_ACCENTS:
        return f"\\{LATEX_ACCENTS[accents[0]]}{{{base}}}"
    return f"(U+{ord(character):04X})"
