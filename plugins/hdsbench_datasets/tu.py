"""The TU collection: the paper's social and biochemical sets, and `tu:NAME`."""

import re

from hdsbench import Counts, Dataset, DatasetFamily, RemoteFile, UsageError
from hdsbench_datasets import tu_format
from hdsbench_datasets.published import get_published_results

_BASE_URL = "https://www.chrsmrrs.com/graphkerneldatasets"
_COLLECTION = "TUDataset (Morris et al. 2020)"
_SOCIAL, _NCI = "Yanardag and Vishwanathan 2015", "Wale et al. 2008; Shervashidze et al. 2011"
_METADATA = {
    "COLLAB": ("social", "Ego networks of physicists, by field", _SOCIAL),
    "IMDB-BINARY": ("social", "Ego networks of actors, in two genres", _SOCIAL),
    "IMDB-MULTI": ("social", "Ego networks of actors, in three genres", _SOCIAL),
    "REDDIT-BINARY": ("social", "Threads of questions or of discussion", _SOCIAL),
    "REDDIT-MULTI-5K": ("social", "Threads from five subreddits", _SOCIAL),
    "REDDIT-MULTI-12K": ("social", "Threads from eleven subreddits", _SOCIAL),
    "ENZYMES": ("bio", "Enzymes, by EC class", "Schomburg et al. 2004; Borgwardt et al. 2005"),
    "MUTAG": (
        "bio",
        "Nitro compounds, by mutagenicity",
        "Debnath et al. 1991; Kriege and Mutzel 2012",
    ),
    "PROTEINS": ("bio", "Proteins, enzymes or not", "Dobson and Doig 2003; Borgwardt et al. 2005"),
    "PTC_MR": (
        "bio",
        "Compounds, by carcinogenicity in male rats",
        "Helma et al. 2001; Kriege and Mutzel 2012",
    ),
    "NCI1": ("bio", "Compounds screened against lung cancer", _NCI),
    "NCI109": ("bio", "Compounds screened against ovarian cancer", _NCI),
    "DD": (
        "bio",
        "Proteins as amino acids, enzymes or not",
        "Dobson and Doig 2003; Shervashidze et al. 2011",
    ),
}
# From a mirror's unpacked files, which give no checksum for the official archive.
_COUNTS = {"NCI109": Counts(nodes=122_494, edges=132_604, features=38, classes=2)}


def _create_remote_file(name: str) -> RemoteFile:
    directory = f"TUDataset/{name}"
    return RemoteFile(f"{_BASE_URL}/{name}.zip", f"{directory}/{name}.zip", unpacked=directory)


_DATASETS = {
    name: Dataset(
        name.lower(),
        tu_format.read_dataset,
        files=[_create_remote_file(name)],
        counts=_COUNTS.get(name),
        groups=[group],
        description=description,
        credit=f"{credit}; {_COLLECTION}",
        published=get_published_results(name.lower()),
    )
    for name, (group, description, credit) in _METADATA.items()
}


def create_dataset(name: str) -> Dataset:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"tu:{name}: give the name of a TU dataset, as in tu:BZR.")
    return _DATASETS.get(name.upper()) or Dataset(
        f"tu:{name.lower()}",
        tu_format.read_dataset,
        files=[_create_remote_file(name)],
        credit=_COLLECTION,
    )


DATASETS: list[Dataset | DatasetFamily] = [
    *_DATASETS.values(),
    DatasetFamily(
        "tu", create_dataset, description="Any other dataset of the TU collection, as in tu:BZR"
    ),
]
