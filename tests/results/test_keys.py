"""Record keys and dataset fingerprints are pinned, because stored records depend on both."""

from pathlib import Path

import pytest

from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.registry.settings import OPTIONAL_TRAINING_SETTINGS
from hdsbench.results.keys import compute_request_key
from hdsbench.results.record import TrainingProtocol
from hdsbench.results.store import read_record
from helpers.built_ins import REGISTRY

RELEASED_RECORDS = sorted(Path(__file__).parent.glob("*/records/*.json"))
FINGERPRINTS = {
    "karate": "429611be5289bade",
    "digits": "3a8e9351753744e6",
    "digits-100": "2677c47286591fce",
    "synthetic-homophilous": "b3fc5c701b69bc28",
    "synthetic-heterophilous": "cb78344e947a145a",
    "synthetic-graphs": "b12032142d3c7bd5",
    "cora": "b9d94a720bfdb14c",
    "citeseer": "d78349ec1e445574",
    "pubmed": "97caf00147c81916",
    "dblp": "a673eb12aa252a6c",
    "computers": "4ef648bd61318ef2",
    "photo": "a4e1e7f98f4f4d53",
    "cs": "9a5140347bab470f",
    "cornell": "3a24a7a0b39f2947",
    "texas": "73cd415ff6d365bf",
    "wisconsin": "3c8d29fda74c9601",
    "cornell-2021": "ce77febf411d5d62",
    "actor": "0de14d4cebc66f0d",
    "minesweeper": "2be0ab454ccb22ae",
    "tolokers": "e66f9a5ef2317a5a",
    "chameleon-filtered": "f8a7822997cd3ee1",
    "squirrel-filtered": "8fb7d6516989dd73",
    "imdb-binary": "824f39e815a24d5e",
    "imdb-multi": "842d7460193cefc8",
    "reddit-binary": "fdf9baf0cac95b06",
    "enzymes": "dc2ca17f55fe391c",
    "mutag": "eb4bf329839b80ba",
    "proteins": "f558745c745c810e",
    "ptc_mr": "a76528cf61015aab",
    "nci1": "99a4a048c652bada",
    "nci109": "2e4ffb08be378c2e",
    "dd": "f637ae4a3d696bb3",
}


@pytest.mark.parametrize("path", RELEASED_RECORDS, ids=lambda path: path.stem)
def test_the_key_of_a_released_record_follows_from_its_fields(path):
    record = read_record(path)
    assert compute_request_key(record) == record.key


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_a_built_in_dataset_keeps_its_fingerprint(name, real_data):
    dataset = REGISTRY.datasets.get(name)
    data_directory = real_data(name) if dataset.files else None
    assert load_dataset(dataset, data_directory).data.fingerprint == FINGERPRINTS[name]


def test_a_training_setting_changes_the_key_only_if_it_differs_from_earlier_releases():
    record = read_record(RELEASED_RECORDS[0])

    def compute_key(**new_settings):
        model = record.model.model_copy(update={"settings": record.model.settings | new_settings})
        return compute_request_key(record.model_copy(update={"model": model}))

    defaults = {name: setting.default for name, setting in OPTIONAL_TRAINING_SETTINGS.items()}
    assert compute_key(**defaults) == record.key
    assert compute_key(optimizer="adamw") != record.key


def test_a_new_protocol_field_changes_the_key_only_if_it_is_not_the_default():
    class ExtendedProtocol(TrainingProtocol):
        warmup_epochs: int = 0

    record = read_record(RELEASED_RECORDS[0])

    def compute_key(**new_fields):
        protocol = ExtendedProtocol(**record.protocol.model_dump(), **new_fields)
        return compute_request_key(record.model_copy(update={"protocol": protocol}))

    assert compute_key() == record.key
    assert compute_key(warmup_epochs=5) != record.key
