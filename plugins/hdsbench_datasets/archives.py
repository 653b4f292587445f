"""Reads NumPy's .npz archives, with unpickling disabled."""

import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hdsbench import DataError, Split

_PARTS = ("train", "val", "test")


class Archive:
    """An .npz archive. Names are case-insensitive, and `adj_matrix.data` is read as `adj_data`."""

    def __init__(self, path: Path) -> None:
        # np.load would treat a file that is not a ZIP archive as a pickle.
        self._file = np.lib.npyio.NpzFile(path, allow_pickle=False)  # type: ignore[arg-type]
        self.names = {name.lower().replace("_matrix.", "_"): name for name in self._file}
        self.unread_names = list(self.names)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise DataError(f"It has no array {name}, only {', '.join(self.names)}.")
        try:
            array = self._file[self.names[name]]
        except ValueError as error:
            raise DataError(
                f"Its array {name} is not numeric or text, and pickles are never loaded. ({error})"
            ) from None
        except (OSError, EOFError, RuntimeError, SyntaxError, zlib.error, TokenError) as error:
            raise DataError(f"Its array {name} is corrupt: {error}.") from None
        if not isinstance(array, np.ndarray):
            raise DataError(f"Its member {name} is not an array.")
        self.unread_names = [other for other in self.unread_names if other != name]
        return array

    def get(self, name: str) -> NDArray[Any] | None:
        return self[name] if name in self.names else None

    def read_csr_matrix(self, prefix: str) -> csr_array:
        *parts, shape = (
            self[f"{prefix}_{part}"] for part in ("data", "indices", "indptr", "shape")
        )
        try:
            matrix = csr_array(tuple(parts), tuple(shape))
            # SciPy would otherwise read out of bounds.
            matrix.check_format(full_check=True)
        except (ValueError, TypeError) as error:
            raise DataError(f"Its {prefix}_ arrays are not a valid CSR matrix: {error}.") from None
        return matrix


def read_splits(archive: Archive, y: NDArray[np.int64], notes: list[str]) -> list[Split]:
    """Read the arrays `train_masks`, `val_masks` and `test_masks`, each [splits, nodes].

    The names may be singular and the arrays transposed. Without validation masks, validation nodes
    are held out from the training nodes.
    """
    if not any(f"{part}_{suffix}" in archive for part in _PARTS for suffix in ("mask", "masks")):
        return []
    suffix, node_count = "masks" if "train_masks" in archive else "mask", len(y)
    parts = _PARTS if f"val_{suffix}" in archive else ("train", "test")
    masks = [np.atleast_2d(archive[f"{part}_{suffix}"]) for part in parts]
    masks = [mask if mask.shape[1] == node_count else mask.T for mask in masks]
    shape = (len(masks[0]), node_count)
    if any(mask.shape != shape or not np.isin(mask, (0, 1)).all() for mask in masks):
        raise DataError(f"The masks must be true or false, [splits, {node_count:,} nodes].")
    rows = zip(*(mask.astype(bool) for mask in masks), strict=True)
    if parts == _PARTS:
        return [Split(*row) for row in rows]
    notes.append("validation nodes are taken from the training nodes")
    return [Split.hold_out_validation(train, test, y) for train, test in rows]
