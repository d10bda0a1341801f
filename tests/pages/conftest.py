import pytest

from tests.pages.member import Member


@pytest.fixture
def ana(db):
    return Member("ana")
