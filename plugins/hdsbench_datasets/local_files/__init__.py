"""User data at a path. This reads .npz archives and the TU format, and the core reads the rest."""

from functools import partial
from pathlib import Path
from zipfile import BadZipFile

from hdsbench import DataError, Dataset, DatasetFamily, GraphData, NodeData, UsageError, read_graph
from hdsbench_datasets import tu_format
from hdsbench_datasets.local_files import npz

# A file with one of these suffixes is a complete dataset. Any other is a table of its directory.
_SINGLE_FILE_SUFFIXES = (".npz", ".zip", ".graphml", ".gml", ".gexf", ".mat")


def create_path_dataset(text: str) -> Dataset:
    path = Path(text).expanduser().resolve()
    if not path.exists():
        raise UsageError(f"Dataset {text}: there is no such file or directory.")
    file = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    if path.is_file() and file.suffix.lower() in _SINGLE_FILE_SUFFIXES:
        name = file.stem
    else:
        directory = path if path.is_dir() else path.parent
        name = (directory.parent if directory.name == "raw" else directory).name
    name = " ".join(name.replace(",", " ").split())
    name = name if name not in ("", "all") else "data"
    return Dataset(name, partial(_read_path, path), description="Your own data", is_user_data=True)


def _read_path(path: Path, label_column: str | None = None) -> NodeData | GraphData:
    try:
        if path.is_file() and path.suffix.lower() == ".npz":
            return npz.read_npz(path, label_column)
        if tu_format.is_tu_dataset(path):
            if label_column:
                raise DataError("The TU format has no columns, so --label-column does not apply.")
            return tu_format.read_dataset(path, include_attributes=True)
        return read_graph(path, label=label_column)
    except (BadZipFile, NotImplementedError):
        raise UsageError(f"{path} is not a valid archive.") from None
    except DataError as error:
        raise UsageError(f"{path}: {error}") from None


DATASETS = [
    DatasetFamily(
        "path",
        create_path_dataset,
        argument="PATH",
        description="Your own data: a directory of node and edge tables; a GraphML, GML, GEXF, "
        ".mat or .npz file; or a directory or zip in the TU format. The path alone will do",
    )
]
