import pytest

from support.soak import soak


@pytest.mark.parametrize("seconds", [12, pytest.param(30 * 60, marks=pytest.mark.slow)])
def test_churn_reloads_and_outages_leave_nothing_behind(load, tmp_path, seconds):
    soak(seconds, load, tmp_path)
