import pytest

from vitlt.training.feed import Dispatch


@pytest.fixture
def steps_taken(monkeypatch):
    taken, original = [], Dispatch.ranges

    def ranges(self, first, stop, epoch_steps):
        taken.append(stop - first)
        return original(self, first, stop, epoch_steps)

    monkeypatch.setattr(Dispatch, "ranges", ranges)
    return taken


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("vitlt.report.page.PLOTS", {})
