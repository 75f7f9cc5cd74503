"""A job's vectors as an xarray that reads from the run folder only what is used."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from patchsweep.store.job_rows import JobRows
from patchsweep.store.saved_table import SavedTable


class LazyRows(BackendArray):
    """An array that is read on demand. `read` is given the wanted positions along each axis."""

    def __init__(self, read: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: type) -> None:
        self.read = read
        self.shape = shape
        self.dtype = np.dtype(dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> "LazyRows":
        """xarray copies coordinates freely. An open file cannot be copied, and this one never changes."""
        return self

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._get)

    def _get(self, key: tuple[Any, ...]) -> np.ndarray:
        positions = [np.atleast_1d(np.arange(size)[part]) for size, part in zip(self.shape, key, strict=True)]
        values = self.read(*positions)
        single = tuple(axis for axis, part in enumerate(key) if isinstance(part, int | np.integer))
        return values.squeeze(single)


def lazy_variable(dims: tuple[str, ...], array: LazyRows) -> xr.Variable:
    return xr.Variable(dims, indexing.LazilyIndexedArray(array))


def activations_of(rows: JobRows) -> xr.DataArray:
    def read(numbers: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
        return rows.table.read("activation", rows.outcome_rows[numbers], dimensions)

    (width,) = rows.table.shape_of("activation")
    # A variable may itself be called "dimension". The axis then gives way.
    axis = "dimension_" if "dimension" in rows.variables else "dimension"
    coordinates: dict[str, Any] = {axis: np.arange(width)}
    for column in rows.columns:
        if column.role == "grid_axis" and rows.job["patches"] == 0:
            continue
        if rows.is_text(column):
            texts = LazyRows(partial(rows.values, column), (len(rows),), object)
            coordinates[column.name] = lazy_variable(("row",), texts)
        elif column.role == "grid_axis":
            coordinates[column.name] = ("row", rows.series(column).to_numpy(na_value=np.nan))
        else:
            coordinates[column.name] = ("row", rows.values(column))
    vectors = lazy_variable(("row", axis), LazyRows(read, (len(rows), width), np.float32))
    return xr.DataArray(vectors, coords=coordinates, name=rows.job["name"])


def directions_of(learned: SavedTable) -> xr.Dataset:
    labels = ["method", "site", "layer", "number", "group"]
    columns = {name: learned.read(name) for name in learned.columns}
    variables = {name: (("row", "dimension")[: values.ndim], values) for name, values in columns.items()}
    return xr.Dataset(variables).set_coords(labels)
