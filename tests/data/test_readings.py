import pytest

from kneeml.core.reading import Reading, reference_grade


def reading(grade, **changes):
    return Reading("digest", "R", "kl", grade, **changes)


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([reading(0), reading(4), reading(1)], 1),
        ([reading(3), reading(2)], 3),
        ([reading(None), reading(2)], 2),
        ([reading(None)], None),
        ([reading(1), reading(1), reading(3, kind="consensus")], 3),
        ([reading(4, blind=False), reading(4, blind=False), reading(2)], 2),
        ([reading(4, blind=False)], 4),
        ([reading(3, kind="repeat"), reading(3, kind="repeat"), reading(1)], 1),
    ],
)
def test_the_reference_of_several_readings(readings, expected):
    assert reference_grade(readings) == expected
