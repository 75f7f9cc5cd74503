"""A table whose rows may lie in several files. It reads only the rows that are asked for."""

from collections.abc import Iterator
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd

from patchsweep.errors import InputError
from patchsweep.store.result_file import Block, column_names, dataset_name

# Starting a read costs about as much as reading this many bytes more, so smaller gaps are read over.
BYTES_TO_READ_OVER = 32 << 10
BYTES_AT_ONCE = 8 << 20
BYTES_FOR_A_TEXT = 128  # what a short text costs to read, beside a number


def join_neighbours(blocks: list[Block]) -> list[Block]:
    """Makes one block of those that follow each other in a file."""
    joined = blocks[:1]
    for block in blocks[1:]:
        last = joined[-1]
        if block.file is last.file and block.first_row == last.first_row + last.rows:
            joined[-1] = replace(last, end=block.end, rows=last.rows + block.rows)
        else:
            joined.append(block)
    return joined


def stretches(rows: np.ndarray, row_bytes: int) -> Iterator[slice]:
    """Cuts ascending row numbers into stretches that are each worth one read."""
    if len(rows) == 0:
        return
    is_far = np.diff(rows) > 1 + BYTES_TO_READ_OVER // row_bytes
    is_in_next_portion = np.diff(rows // max(1, BYTES_AT_ONCE // row_bytes)) > 0
    cuts = (np.flatnonzero(is_far | is_in_next_portion) + 1).tolist()
    yield from map(slice, [0, *cuts], [*cuts, len(rows)])


def decode(texts: np.ndarray) -> np.ndarray:
    """Equal texts become one object, which saves much memory."""
    codes, distinct = pd.factorize(texts)
    return np.array([text.decode(errors="replace") for text in distinct], dtype=object)[codes]


class SavedTable:
    def __init__(self, name: str, blocks: list[Block]) -> None:
        self.name = name
        self.blocks = join_neighbours(blocks)
        self.starts = np.cumsum([0] + [block.rows for block in self.blocks])
        self.rows = int(self.starts[-1])
        self.columns = column_names(self._group(self.blocks[0]))

    def _group(self, block: Block) -> h5py.Group:
        if not block.file.hdf5:
            raise InputError("The run has been closed. Open it again with patchsweep.open.")
        return block.file.hdf5[self.name]

    def shape_of(self, column: str) -> tuple[int, ...]:
        """The shape of one row's value: () for a number or a text, and (width,) for a vector."""
        return self._group(self.blocks[0])[dataset_name(column)].shape[1:]

    def is_merged(self) -> np.ndarray:
        """For each row, whether it comes from results.h5."""
        return np.repeat([block.file.is_merged for block in self.blocks], np.diff(self.starts))

    def read(
        self, column: str, rows: np.ndarray | None = None, dimensions: np.ndarray | None = None
    ) -> np.ndarray:
        """The column's values in these rows, in any order, or else in all. Vectors can be cut to some
        `dimensions` as they are read."""
        rows = np.arange(self.rows) if rows is None else rows
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]

        example = self._group(self.blocks[0])[dataset_name(column)]
        is_text = example.dtype == object
        row_bytes = BYTES_FOR_A_TEXT if is_text else example.dtype.itemsize * int(np.prod(example.shape[1:]))
        shape = example.shape[1:] if dimensions is None else dimensions.shape
        values = np.empty((len(rows), *shape), example.dtype.str)

        bounds = np.searchsorted(ascending, self.starts)
        for block, start, low, high in zip(self.blocks, self.starts, bounds, bounds[1:], strict=False):
            if low == high:
                continue
            dataset = self._group(block)[dataset_name(column)]
            in_file = ascending[low:high] - start + block.first_row
            places = order[low:high]
            for stretch in stretches(in_file, row_bytes):
                wanted = in_file[stretch]
                read = dataset[wanted[0] : wanted[-1] + 1][wanted - wanted[0]]
                if dimensions is not None:
                    read = read.take(dimensions, axis=1)
                values[places[stretch]] = decode(read) if is_text else read
        return values
