import pytest

from tests.snmp.mock_agent import MockAgent


@pytest.fixture
def agent():
    """Three gigabit ports, eth1 to eth3, that take in 1, 2 and 3 MB a second."""
    with MockAgent() as agent:
        yield agent
