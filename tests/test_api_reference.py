import runpy

from helpers.commands import ROOT


def test_the_api_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate_api.py"))
    committed_page = generator["API_PAGE"].read_text("utf-8")
    assert committed_page == generator["render_page"](), "Run `python docs/generate_api.py`."
