"""A report as MLflow may hold it: with its figures and plots, and nothing of a patient."""

from bs4 import BeautifulSoup

NOTICE = "This copy leaves out all that could show a patient. The whole page stays with the data."


def without_patients(html: str) -> str:
    page = BeautifulSoup(html, "html.parser")
    # Plots are SVG, so any other picture is taken for a patient's.
    private = page.select('[data-patient], img:not([src^="data:image/svg"])')
    for element in private:
        element.decompose()
    if not private:
        return html
    (page.body or page).append(page.new_tag("p", string=NOTICE))
    return str(page)
