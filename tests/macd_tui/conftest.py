import pytest

from macd_tui.screens.base import PollingScreen
from tests.support.engine_runner import EngineRunner

EDGE_CASE_SENTENCES = [
    "he said [sic] that [/b] and [bold]this[/bold] is \x1b[31mnot red",
    "go go go on",
    "قال الوزير إن الاجتماع انتهى اليوم",
    "मंत्री ने कहा कि बैठक आज पूरी हो गई",
    "部长说会议今天已经结束了",
]


@pytest.fixture(autouse=True)
def short_poll_intervals(monkeypatch):
    monkeypatch.setattr(PollingScreen, "BUSY_POLL_SECONDS", 0.3)
    monkeypatch.setattr(PollingScreen, "IDLE_POLL_SECONDS", 0.5)


@pytest.fixture(scope="session")
def tagged(tmp_path_factory):
    """A read-only finished run of tagging agents, named "tagged". Its corpus starts with `EDGE_CASE_SENTENCES`."""
    with EngineRunner(tmp_path_factory.mktemp("tagged")) as runner:
        runner.english = EDGE_CASE_SENTENCES + runner.english
        runner("run", runner.write_tagging_config(), "--name", "tagged", "--until", "corpus")
        yield runner
