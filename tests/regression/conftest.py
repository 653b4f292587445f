from pathlib import Path

import pytest

import hdsbench


def pytest_addoption(parser):
    parser.addoption("--renew", action="store_true", help="rewrite the baseline")


@pytest.fixture
def gate(request):
    renew = request.config.getoption("renew", False)
    return hdsbench.Gate(Path(__file__).with_name("baseline"), renew)
