import pytest

from kneeml.server import database


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Only a power cut could tell, and each commit would take tens of milliseconds."""
    monkeypatch.setattr(database, "SYNCHRONOUS", "OFF")
