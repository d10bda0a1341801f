import pytest
import time_machine

from tests.erasure.conftest import folder
from tests.monitors.support import Business, month

__all__ = ["folder"]


@pytest.fixture
def clock():
    with time_machine.travel(month(1)) as traveller:
        yield traveller


@pytest.fixture
def business():
    return Business()


@pytest.fixture
def report_id(python, business, clock):
    return business.verdict(python)


@pytest.fixture
def monitor_id(python, report_id):
    return python.create_monitor(report_id)["monitor_id"]


@pytest.fixture
def champion(python, report_id):
    python.promote(report_id)
    return report_id
