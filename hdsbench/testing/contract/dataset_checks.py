"""Contract checks of a dataset."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hdsbench.config import create_protocol
from hdsbench.data.datasets import Data
from hdsbench.data.download import get_cache_directory
from hdsbench.errors import DataError
from hdsbench.registry.catalog import Catalog
from hdsbench.registry.dataset_loading import load_dataset
from hdsbench.registry.specs import Dataset, Metric
from hdsbench.runner.plan import plan_runs
from hdsbench.testing.contract.check_result import (
    CheckResult,
    CheckSkipped,
    ContractViolationError,
    run_check,
)


def check_dataset(
    dataset: Dataset, metrics: Catalog[Metric], data_directory: Path | None
) -> Iterator[CheckResult]:
    @cache
    def load_data() -> Data:
        directories = list(filter(None, (data_directory, get_cache_directory())))
        if not all(any(map(file.find_local_path, directories)) for file in dataset.files):
            raise CheckSkipped(
                f"its files are missing; `hdsbench describe {dataset.name}` downloads them"
            )
        try:
            return load_dataset(dataset, data_directory).data
        except DataError as error:
            raise ContractViolationError(str(error)) from None

    def check_deterministic_load() -> None:
        metrics.get(dataset.metric)
        if load_data().fingerprint != load_dataset(dataset, data_directory).data.fingerprint:
            raise ContractViolationError(
                "Two loads give different data. Seed its random generators, and sort its sets."
            )

    def check_splits() -> None:
        try:
            plan_runs(load_data(), create_protocol(runs=1))
        except DataError as error:
            raise ContractViolationError(str(error)) from None

    subject = f"dataset {dataset.name}"
    yield (load_result := run_check(subject, "same data at each load", check_deterministic_load))
    if load_result.outcome == "ok":
        yield run_check(subject, "splits", check_splits)
