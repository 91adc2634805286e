import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every server, so a test that skips there has failed."""
    report = yield
    if report.skipped and os.environ.get("RULESIFT_NO_SKIPS"):
        report.outcome = "failed"
    return report
