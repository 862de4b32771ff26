"""Following a guide of the manual from its own text."""

import re
from contextlib import contextmanager
from pathlib import Path

from tests.end_to_end.shell import free_port, listens, run, started, until

GUIDES = Path(__file__).parents[2] / "docs/guides"
STEP = re.compile(r"```(sh|python)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
"""A block of commands, and the output that stands right below it."""
VARIES = re.compile(
    r"(?<![\d.])[-+]?\d+\.\d+(?![.\d])|\b[0-9a-f]{16}\b|(?<=  )KL-\d|(?<=Chose )[^.]+"
)
"""With the processor: decimals, a model's id, a grade in a column, and what `adapt` chose."""


def first_missing(shown, printed):
    """The first shown line that was not printed, in order.

    `…` stands for any text, and whatever `VARIES` for any other such.
    """
    shown, printed = (VARIES.sub("#", text) for text in (shown, printed))
    rest = " ".join(printed.split())
    for line in shown.splitlines():
        for part in line.split("…"):
            if (words := " ".join(part.split())) not in rest:
                return line
            rest = rest[rest.index(words) + len(words) :]
    return None


class Guide:
    """Each call takes the next block, and compares its output with what the guide shows."""

    def __init__(self, name, home, **settings):
        self.port, self.home, self.folder = free_port(), home, home
        text = (GUIDES / f"{name}.md").read_text(encoding="utf-8")
        self.steps = STEP.findall(re.sub(r"\b(5001|8642)\b", str(self.port), text))
        self.settings = settings | {"HOME": str(home), "no_proxy": "*", "PYTHONUNBUFFERED": "1"}

    def run(self, holding):
        language, code, shown = self._next(holding)
        shell = ["bash", "-ec", f"exec 2>&1\n{code}"]
        command = shell if language == "sh" else ["python", "-c", code]
        printed = run(self.folder, *command, **self.settings)
        for folder in re.findall(r"\bcd ~/(\S+)", code):
            self.folder = self.home / folder
        return _compared(code, shown, printed)

    @contextmanager
    def serving(self, holding):
        """What a server has printed once it listens, or up to its link for the consensus."""
        _, code, shown = self._next(holding)
        is_review = code.startswith("kneeml review")
        code = code.strip() + f" --port {self.port}" * is_review
        with (
            (log := self.home / "server.log").open("w") as file,
            started(self.folder, "bash", "-c", code, output=file, **self.settings) as process,
        ):
            until(lambda: listens(self.port), process)
            until(lambda: not is_review or re.search("consensus .*\n", log.read_text()), process)
            yield _compared(code, shown, log.read_text())

    def _next(self, holding):
        step = self.steps.pop(0)
        assert holding in step[1]
        return step


def _compared(code, shown, printed):
    print(f"$ {code}\n{printed}")
    assert first_missing(shown, printed) is None
    return printed
