import pandas as pd
import pytest
from jinja2 import ChainableUndefined, Environment, PackageLoader

from kneeml.data.summary import nameless


@pytest.mark.parametrize(("person", "claimed"), [("007", True), ("unknown-0a1b2c", False)])
def test_a_report_claims_a_split_by_person_only_with_ids(person, claimed):
    loader = PackageLoader("kneeml.reporting", "pages")
    page = Environment(loader=loader, undefined=ChainableUndefined).get_template("report.html")
    cases = pd.DataFrame({"person": [person]})
    values = {"parts": {"test": cases}, "nameless": nameless(cases), "left_out": {}}
    values |= {"decision": {"checks": {}}, "record": {"params": {}}, "abouts": {}}
    text = "".join(page.blocks["more"](page.new_context(values)))
    assert ("split by person" in text, "People" in text) == (claimed, claimed)
