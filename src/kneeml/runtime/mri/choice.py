"""Which of a knee's stacks serves as each view."""

from collections.abc import Collection, Sequence

from .geometry import PLANE_WORDS, THIN_SLAB, plane_of, words
from .sequence import SUPPRESSED
from .stack import Stack


def candidates(stacks: Sequence[Stack], view: str, trained: Collection[str] = ()) -> list[Stack]:
    """The stacks that could be this view, best first. `trained` are the kinds that a model knows.

    Any words of the view's name besides its plane must describe them.
    """
    plane, wanted = plane_of(view), _wanted(view)
    fitting = [
        stack
        for stack in stacks
        if plane in (None, stack.plane)
        and wanted <= words(f"{stack.header.name} {stack.header.sequence.weighting}")
        and (wanted or not stack.header.sequence.product)
    ]
    fitting.sort(key=lambda s: (-len(s.frames), s.header.series or 0, s.header.echo))
    return sorted(fitting, key=lambda stack: _faults(stack, stacks, trained))


def doubts(ranked: Sequence[Stack], view: str, trained: Collection[str] = ()) -> list[str]:
    """About taking the first."""
    kind, remarks = ranked[0].header.sequence, []
    if kind.product and not _wanted(view):
        remarks.append(f"it is {kind.product}")
    if trained and kind.kind and kind.kind not in trained:
        remarks.append(f"it is {kind.kind}, and the model learnt from {' and '.join(trained)}")
    elif not trained and kind.weighting == "T1" and not _wanted(view):
        remarks.append("it is T1, for want of a sequence that shows fluid")
    faults = [(_faults(stack, ranked, trained), stack.header.echo) for stack in ranked]
    if (rivals := faults.count(faults[0])) > 1:
        remarks.append(f"{rivals} stacks of one kind fit, and one was chosen")
    elif not kind.kind and len(ranked) > 1:
        remarks.append(f"nothing says what sequence it is, and {len(ranked) - 1} more fit")
    return remarks


def _wanted(view: str) -> set[str]:
    return words(view) - set(PLANE_WORDS.get(plane_of(view) or "", ()))


def _faults(stack: Stack, stacks: Sequence[Stack], trained: Collection[str]) -> tuple[bool, ...]:
    """From the gravest down."""
    header, kind = stack.header, stack.header.sequence
    siblings = [
        s.header for s in stacks if (s.header.series, s.plane) == (header.series, stack.plane)
    ]
    # Three echoes or more are measurements for a map, and each is a poor picture.
    is_for_a_map = header.series is not None and len({h.echo for h in siblings}) > 2
    return (
        bool(kind.product),
        stack.is_wide,
        stack.depth < THIN_SLAB,
        kind.kind not in trained,
        kind.weighting not in {name.removeprefix(SUPPRESSED) for name in trained},
        not kind.shows_fluid,
        kind.weighting == "T1",
        is_for_a_map,
        kind.weighting == "gradient echo",
        kind.is_derived,
        not kind.suppresses_fat,
    )
