"""Lazy Dask arrays whose chunks are blocks of one global fill."""

from typing import Any

import numpy as np

from ..core.dtypes import DType
from ..core.shapes import Shape
from ..core.threads import serially


class _Source:
    """A stand-in for the array that `dask.array.from_array` expects to slice."""

    def __init__(self, filler: Any, shape: Shape, dtype: DType) -> None:
        self.filler = filler
        self.shape = shape
        self.ndim = len(shape)
        self.dtype = dtype


def _fill_chunk(source: _Source, slices: tuple[slice, ...]) -> np.ndarray:
    chunk = np.empty([piece.stop - piece.start for piece in slices], source.dtype)
    offset = [piece.start for piece in slices]
    with serially():  # Dask already runs a task on each core
        return source.filler.fill(chunk, global_shape=source.shape, offset=offset)


def lazy_array(filler: Any, shape: Shape, chunks: Any, dtype: DType) -> Any:
    import dask.array
    from dask.base import tokenize

    sizes = dask.array.core.normalize_chunks(chunks, shape, dtype=dtype)
    token = tokenize(filler.kind, filler._stored_args(), filler._recipe.identity, sizes, dtype.name)
    return dask.array.from_array(
        _Source(filler, shape, dtype),
        sizes,
        name=f"oceannb-{filler.kind}-{token}",
        getitem=_fill_chunk,
        meta=np.empty((0,) * len(shape), dtype),
        inline_array=True,
    )
