"""Convert a column of dates or numbers to ordered periods."""

import pandas as pd

from fairlib.data.columns import dates, values
from fairlib.data.files.table import RawTable
from fairlib.data.groups import format_group_name
from fairlib.errors import InputError, accepts_parameter, format_parameter

MAX_PERIODS = 1_000
PERIOD_FREQUENCIES = {"month": "M", "quarter": "Q", "year": "Y"}


def parse_periods(table: RawTable, name: str, every: str | None) -> pd.Series:
    """Return each row's period as an ordered categorical, whatever the notation of its date.

    With ``every``, calendar periods without rows are categories too.
    """
    cells = table.cells[name]
    has_epoch = (table.date_format or table.default_formats.get("dates")) in dates.EPOCHS
    if has_epoch or dates.is_date_column(cells, table.get_missing_keys(name), is_time=True):
        return _bin_dates(table.parse_dates(name), every, _has_quarter_notation(cells))
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered and not every:
        return cells.cat.rename_categories(format_group_name).cat.remove_unused_categories()
    column = table.parse_column(name)
    if column.dtype != float:
        column = _order_by_number(column)
    else:
        column = column.astype("category").cat.as_ordered().cat.rename_categories(format_group_name)
    if not every or column.isna().all():
        return column
    if every != "year" or not column.cat.categories.str.fullmatch(r"[12]\d{3}").all():
        raise InputError(
            f"{format_parameter('every', every)} needs dates, but {name!r} holds "
            f"{values.format_names(column.cat.categories, 3)}: omit it, or give "
            f"{dates.format_date_options(dates.EPOCHS)} if they count days or seconds."
        )
    years = column.cat.categories.astype(int)
    return column.cat.set_categories([str(year) for year in range(years.min(), years.max() + 1)])


def check_period_count(column: pd.Series, *, minimum: int) -> None:
    """Raise if ``column`` has fewer than ``minimum`` periods or segments, or over `MAX_PERIODS`."""
    names, kind = column.cat.categories, "period" if column.cat.ordered else "value"
    if column.nunique() < minimum:
        raise InputError(
            f"Every row of {column.name!r} has the {kind} {column.iloc[0]!r}, and a comparison "
            "needs two."
        )
    if len(names) > MAX_PERIODS:
        advice = "merge some"
        if column.cat.ordered:
            every, missing = map(format_parameter, ["every", "missing"])
            advice = f"give a longer {every}, or name a placeholder date in {missing}"
        raise InputError(
            f"{column.name!r} has {len(names):,} {kind}s, from {names[0]} to {names[-1]}, and "
            f"the limit is {MAX_PERIODS:,}: {advice}."
        )


def _bin_dates(days: pd.Series, every: str | None, in_quarters: bool) -> pd.Series:
    codes, distinct = pd.factorize(days, sort=True)
    unit = "Q" if in_quarters else "M" if (distinct.day == 1).all() else "D"
    if in_quarters and every == "month":
        raise InputError(f"{days.name!r} holds quarters, which cannot be split into months.")
    observed = distinct.to_period(PERIOD_FREQUENCIES[every] if every else unit)
    span = pd.period_range(observed[0], observed[-1]) if every else observed
    names = span.astype(str).str.replace("Q", "-Q")
    indices = pd.Series(span.get_indexer(observed)).reindex(codes, fill_value=-1)
    column = pd.Categorical.from_codes(indices, names, ordered=True)
    return pd.Series(column, days.index, name=days.name)


def _has_quarter_notation(cells: pd.Series) -> bool:
    return bool(values.casefold_texts(cells.head(1_000)).str.contains(r"q[1-4]").any())


def _order_by_number(column: pd.Series) -> pd.Series:
    """Order levels that differ only in their numbers, such as "wave 2" and "wave 10"."""
    names = values.compute_keys(column.cat.categories)
    # With several numbers, as in 2024-W05, only a leading year identifies the major one.
    is_sortable = names.str.fullmatch(r"\D*\d+\D*|\D*\d{4}\D+\d+\D*").all()
    if not is_sortable or names.str.replace(r"\d+", "", regex=True).nunique() > 1:
        by = format_parameter("by")
        advice = f", and {by} takes any names" if accepts_parameter("by") else ""
        raise InputError(
            f"The order of {values.format_names(column.cat.categories, 3)} in {column.name!r} is "
            f"not known: {format_parameter('time')} needs dates or numbers{advice}."
        )
    order = names.str.findall(r"\d+").map(lambda digits: tuple(map(int, digits))).sort_values()
    return column.cat.reorder_categories(column.cat.categories[order.index], ordered=True)
