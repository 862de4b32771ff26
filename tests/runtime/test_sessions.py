from threading import Event, current_thread

import pytest

from kneeml.runtime.errors import Refusal
from kneeml.runtime.sessions import MAX_CORES, begin


def test_begun_work_runs_beside_its_caller_and_raises_only_when_asked():
    has_begun = Event()

    def refuse():
        has_begun.set()
        raise Refusal("the image is blank")

    result = begin(refuse)
    assert has_begun.wait(60)
    with pytest.raises(Refusal, match="blank"):
        result()


def test_the_caller_does_the_work_if_no_thread_is_free():
    release = Event()
    for _ in range(MAX_CORES):
        begin(release.wait)
    try:
        assert begin(current_thread)() is current_thread()
    finally:
        release.set()
