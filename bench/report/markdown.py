"""Markdown tables."""

from collections.abc import Iterable, Sequence


def table(titles: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    """The columns after the first few hold figures, and are aligned to the right."""
    rule = ["---" if i < text_columns else "--:" for i in range(len(titles))]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [titles, rule, *rows])


def of_rows(rows: list[dict[str, str]], text_columns: int = 1) -> str:
    return table(list(rows[0]), [list(row.values()) for row in rows], text_columns)


def code(text: str) -> str:
    """Text from elsewhere, such as an error message, which must stay text in a cell."""
    return "`" + " ".join(text.replace("`", "'").replace("|", "\\|").split()) + "`"


def figures(values: Iterable[float | None], style: str) -> str:
    return " / ".join("-" if value is None else format(value, style) for value in values)
