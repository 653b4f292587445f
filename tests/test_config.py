"""`RunConfig` is the one definition of the options, and the explicit signatures follow it."""

import inspect

import numpy as np
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

import hdsbench
from hdsbench.cli import app
from hdsbench.config import DEFAULTS, RunConfig, get_flag, get_recorded_options
from helpers.record_factories import create_record

OPTIONS = list(RunConfig.model_fields)
COMMANDS = typer.main.get_command(app).commands


def test_the_python_signature_has_every_option_with_its_default():
    parameters = inspect.signature(hdsbench.run).parameters
    assert list(parameters) == OPTIONS
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    assert RunConfig.from_options(**defaults) == RunConfig()


@pytest.mark.parametrize(
    ("command", "omitted"), [("run", set()), ("study", {"splits", "save_predictions"})]
)
def test_a_command_has_every_option_with_its_flag(command, omitted):
    flags = {p.name: p.opts for p in COMMANDS[command].params if p.name != "name"}
    assert flags == {name: [get_flag(name)] for name in OPTIONS if name not in omitted}


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "runs": st.integers(1, 1000),
            "seed": st.integers(0, 2**32 - 1),
            "splits": st.sampled_from(["Official", "random", "70/10/20"]),
            "epochs": st.integers(1, 200),
            "patience": st.integers(1, 200),
            "min_epochs": st.integers(0, 200),
            "tune": st.integers(0, 100),
            "memory_limit": st.sampled_from(["24GB", "1.5GiB", 10**9]),
            "timeout": st.floats(0.1, 1e4),
        },
    )
)
def test_a_record_gives_back_the_options_that_reproduce_it(options):
    config = RunConfig.from_options(**options)
    stored = {"protocol": config.protocol, "limits": config.limits}
    restored = RunConfig.from_options(
        **get_recorded_options(create_record().model_copy(update=stored))
    )
    assert (restored.protocol, restored.limits) == (config.protocol, config.limits)


def test_numpy_integers_are_accepted():
    assert RunConfig.from_options(runs=np.int64(3)).protocol.runs == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_epochs": -1}, "--min-epochs must be an integer from 0 to 100,000, not -1"),
        ({"runs": None}, "--runs must be an integer"),
        ({"timeout": float("nan")}, "--timeout must be above 0"),
        ({"timeout": "soon"}, "--timeout 'soon': Input should be a valid number"),
        ({"epoch": 3}, "Unknown option 'epoch'. Did you mean 'epochs'"),
        ({"address": "127.0.0.1:6379"}, "needs --executor ray"),
    ],
)
def test_an_invalid_option_is_named(options, message):
    with pytest.raises(hdsbench.UsageError, match=message):
        RunConfig.from_options(**options)


def test_the_defaults_are_valid():
    assert RunConfig() == DEFAULTS
