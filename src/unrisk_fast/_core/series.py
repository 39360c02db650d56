"""Columns of pandas, Polars and Arrow behind one interface, which is that of narwhals."""

from typing import TYPE_CHECKING, Any

from .errors import InputError, import_extra

if TYPE_CHECKING:
    from narwhals.stable.v2 import Series

EXACT_FLOATS = 2**53  # From here on, a float may have lost a whole number's last digits.


def collected(value: Any, what: str) -> Any:
    """Returns a table or column of PyArrow for any other object with Arrow's C interface, such as
    a query's result. It drains a stream, so each argument must pass here before it is looked at."""
    is_stream = hasattr(value, "__arrow_c_stream__")
    if hasattr(value, "__array__") or not (is_stream or hasattr(value, "__arrow_c_array__")):
        return value
    pyarrow = import_extra("pyarrow", "files")
    column = pyarrow.chunked_array(value if is_stream else [pyarrow.array(value)])
    if not column.num_chunks:
        raise InputError(f"{what} has no rows; if it is a stream, it can be read only once")
    # The interface hands over a table as one column of structs.
    if pyarrow.types.is_struct(column.type):
        return pyarrow.table(column.flatten(), [field.name for field in column.type])
    return column


def as_series(values: Any) -> "Series[Any] | None":
    """Returns None for anything but a column of one of those libraries."""
    if not hasattr(values, "to_numpy"):
        return None
    # The import is here so that a program that passes only arrays never pays for it.
    import narwhals.stable.v2 as nw

    # narwhals takes the columns of a table, but not the bare arrays that they are made of.
    pyarrow = nw.dependencies.get_pyarrow()
    pandas = nw.dependencies.get_pandas()
    if pyarrow and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    elif pandas and isinstance(values, pandas.Index):
        values = values.to_series()
    elif pandas and isinstance(values, pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)
    if not nw.dependencies.is_into_series(values):
        return None
    return nw.from_native(values, series_only=True)


def is_altered_by_numpy(series: "Series[Any]") -> bool:
    """Whether the column's own conversion to NumPy would lose something.

    Beside a null, all three libraries turn integers into floats, and Arrow gives a null category
    the value of another row. NumPy also has no integers of 128 bits.
    """
    import narwhals.stable.v2 as nw

    if series.dtype in (nw.Int128, nw.UInt128):
        return True
    if series.dtype in (nw.Categorical, nw.Enum):
        return series.null_count() > 0
    if not series.dtype.is_integer() or not 0 < series.null_count() < len(series):
        return False
    return bool(series.max() >= EXACT_FLOATS or series.min() <= -EXACT_FLOATS)
