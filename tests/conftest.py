"""The order of the tests, and what a skip means."""

import os

import pytest


def pytest_collection_modifyitems(items):
    """Those that run real jobs mostly wait, so they start first and the others run meanwhile."""
    items.sort(key=lambda item: item.path.parent.name not in ("torchrun", "live"))


def _fail_if_skipped(report):
    """Under CI=true everything that a test needs is installed, so a skip would hide a test that never ran."""
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"skipped under CI=true: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
