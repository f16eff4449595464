import re

import pytest
import reference_page
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")))
}


@pytest.mark.parametrize("code", EXAMPLES.values(), ids=EXAMPLES)
def test_each_example_runs_and_its_assertions_hold(code):
    if "import onnx" in code:
        pytest.importorskip("onnx")
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_the_reference_page_is_current():
    pytest.importorskip("onnx")
    assert reference_page.PAGE.read_text("utf-8") == reference_page.page(), "run make reference"
