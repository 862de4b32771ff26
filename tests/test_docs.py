import re
from pathlib import Path

import pytest
from typer.main import get_command

from kneeml.cli.main import app
from tests.stages import command
from tools.write_reference import PAGE, reference

ROOT = Path(__file__).parents[1]


def test_the_reference_is_current():
    assert PAGE.read_text() == reference(), "Run `python -m tools.write_reference`."


# MkDocs checks the manual's own.
@pytest.mark.parametrize("page", sorted(ROOT.glob("*.md")), ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_link_has_a_text_and_a_target():
    """MkDocs lets these pass."""
    empty = re.compile(r"\[\s*\]\([^)]*\)|\]\(\s*#?\s*\)")
    assert all(map(empty.search, ["[](a.md)", "![ ](a.png)", "[a]()", "[a](#)"]))
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    links = {str(page): empty.findall(page.read_text(encoding="utf-8")) for page in pages}
    assert {page: empties for page, empties in links.items() if empties} == {}


def test_the_help_shows_every_command_by_job(tmp_path):
    shown = re.findall(r"^│ (\w+)  ", command(tmp_path, "--help"), re.MULTILINE)
    assert shown[:3] == ["predict", "review", "evaluate"]
    assert sorted(shown) == sorted(get_command(app).commands)
