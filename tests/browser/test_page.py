"""The page in headless Chromium. Every test also fails on a console message or a request."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from helpers.record_factories import (
    MARKUP_INJECTION,
    create_failure_records,
    create_leaderboard,
    create_record_grid,
)

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 390, "height": 800}}


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        # Block the browser's background DNS lookups too.
        yield playwright.chromium.launch(
            executable_path=executable, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture(scope="module")
def leaderboards_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("leaderboards")
    create_leaderboard(directory / "large", create_record_grid(20, 30, run_count=3))
    create_leaderboard(directory / "failures", create_failure_records())
    return directory


@pytest.fixture
def open_page(browser, leaderboards_directory):
    unexpected_events, pages = [], []

    def open_leaderboard_page(leaderboard_name, **options):
        pages.append(page := browser.new_page(**options))
        url = (leaderboards_directory / leaderboard_name / "index.html").as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda payload: unexpected_events.append(payload))

        def record_external_request(request):
            if request.url != url:
                unexpected_events.append(request.url)

        page.on("request", record_external_request)
        page.goto(url)
        return page

    yield open_leaderboard_page
    for page in pages:
        page.close()
    assert unexpected_events == []


def get_column_texts(page, column_number):
    cells = page.locator(f".view:visible tbody tr:visible > :nth-child({column_number})")
    return cells.all_inner_texts()


def test_summary_and_first_row_are_in_the_viewport(open_page):
    page = open_page("large")
    expect(page.locator(".answer h3").last).to_have_text("Does the graph help?")
    for card in page.locator(".answer").all():
        expect(card).to_be_in_viewport(ratio=1)
    expect(page.locator(".view:visible tbody tr").first).to_be_in_viewport()
    top_model = get_column_texts(page, 1)[0]
    assert page.locator(".answer strong").first.inner_text().startswith(f"{top_model} ")


def test_sorting_keeps_failures_last_in_both_directions(open_page):
    page = open_page("failures")
    for descending in (True, False):
        page.get_by_role("button", name="data-0").click()
        cells = get_column_texts(page, 3)
        means = [float(text.lstrip("★≈").split()[0]) for text in cells[:3]]
        assert means == sorted(means, reverse=descending)
        assert not any("±" in text for text in cells[3:])


def test_filters_persist_across_views(open_page):
    page = open_page("large")
    page.get_by_label("Models", exact=True).fill("MLP, model-19")
    page.get_by_label("Datasets", exact=True).fill("data-29")
    page.locator(".measure").select_option("Peak memory")
    assert get_column_texts(page, 1) == ["model-19", "mlp"]
    headings = page.locator(".view:visible th[data-dataset]:visible").all_inner_texts()
    assert headings == ["data-29\nPeak MB"]
    page.get_by_label("Models", exact=True).fill("none such")
    expect(page.locator("output")).to_have_text("Nothing matches.")


@pytest.mark.parametrize("options", [{"viewport": {"width": 1280, "height": 600}}, PHONE])
def test_header_and_first_column_are_sticky_without_page_overflow(open_page, options):
    page = open_page("large", **options)
    view = page.locator(".view:visible")
    view.evaluate("view => { view.scrollIntoView(); view.scrollTo(1e5, 1e5) }")
    assert view.evaluate("view => view.scrollLeft") > 1000
    expect(view.locator("thead th").last).to_be_in_viewport(ratio=0.9)
    expect(view.locator("tbody th").last).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_keyboard_opens_the_dialog_and_focus_is_restored(open_page):
    page = open_page("failures")
    page.get_by_label("Datasets", exact=True).focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    dialog = page.get_by_role("dialog", name="model-2 on data-0")
    for text in ("95% interval", "Learning curves", "hidden=16", "Tuning", "Engine", "Hardware"):
        expect(dialog).to_contain_text(text)
    expect(dialog.locator("tbody tr")).to_have_count(10)
    expected_command = "hdsbench run --models model-2 --datasets data-0"
    expect(dialog.locator("code")).to_contain_text(expected_command)
    page.keyboard.press("Escape")
    expect(page.locator(".view:visible tbody button").first).to_be_focused()


def test_failures_show_status_and_reason_and_names_are_escaped(open_page):
    page = open_page("failures", **PHONE)
    statuses_by_label = {
        "OOM": "oom",
        "time-out": "timeout",
        "diverged": "diverged",
        "unsupported": "unsupported",
    }
    for label, status in statuses_by_label.items():
        page.get_by_role("button", name=label, exact=True).first.click()
        expect(page.get_by_role("dialog")).to_contain_text(f"why {status}")
        page.get_by_role("button", name="Close").click()
    assert "not run" in get_column_texts(page, 5)
    row = page.locator(".view:visible tbody tr", has_text="onerror")
    row.get_by_text("error", exact=True).click()
    expect(page.get_by_role("dialog").locator("h2")).to_have_text(f"{MARKUP_INJECTION} on data-0")
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_figures_follow_the_selected_dataset(open_page):
    page = open_page("failures")
    page.get_by_label("Cost against score on").select_option("data-2")
    titles = page.locator("figcaption:visible b").all_inner_texts()
    assert titles[:2] == ["data-2: accuracy against time", "data-2: accuracy against memory"]
    assert titles[2:] == ["Mean ranks", "Gain from the graph against homophily"]


def test_the_legend_follows_the_selected_view(open_page):
    page = open_page("failures")
    legend = page.locator(".view-legend:visible")
    expect(legend).to_contain_text("Tukey's test")
    page.locator(".measure").select_option("Peak memory")
    expect(legend).to_have_text("Bold is the lowest cost.")


def test_the_theme_follows_the_system_and_the_button(open_page):
    def get_background_color(page):
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light, dark = (open_page("failures", color_scheme=scheme) for scheme in ("light", "dark"))
    assert get_background_color(light) != get_background_color(dark)
    light.get_by_role("button", name="Light or dark").click()
    assert get_background_color(light) == get_background_color(dark)


def test_table_and_failure_reasons_are_visible_without_javascript(open_page):
    page = open_page("failures", java_script_enabled=False)
    assert get_column_texts(page, 3) == get_column_texts(open_page("failures"), 3)
    assert page.locator("select:visible, input:visible, button:visible").count() == 0
    page.locator("summary").click()
    expect(page.get_by_text("OOM: why oom")).to_be_visible()
