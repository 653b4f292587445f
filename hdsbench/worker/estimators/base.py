"""The interface through which a job runs a model, however the model is trained."""

from abc import ABC, abstractmethod

from hdsbench.messages import FitResult, ResourceRequest
from hdsbench.training.problem import TrainingProblem
from hdsbench.worker.job_monitor import JobMonitor
from hdsbench.worker.precompute_profiler import PrecomputeProfiler


class Estimator(ABC):
    """A job calls `profile` or `prepare_trials` with exclusive use of the device, then `fit`."""

    def __init__(
        self, problem: TrainingProblem, monitor: JobMonitor, precompute_profiler: PrecomputeProfiler
    ) -> None:
        self.problem, self.monitor, self.precompute_profiler = problem, monitor, precompute_profiler

    @abstractmethod
    def profile(self) -> ResourceRequest:
        """Measure the cost of one run, and return the resources that `fit` needs."""

    @abstractmethod
    def prepare_trials(self, has_job_for_each_core: bool) -> ResourceRequest:
        """Replace `profile` for the trials of a search, whose cost is not measured."""

    @abstractmethod
    def fit(self) -> FitResult:
        """Fit all runs. The result has a cost if `profile` was called."""
