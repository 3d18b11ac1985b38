"""The HTML report in headless Chromium."""

import pytest

from raydoctor.report.html.document import render_html
from tests.support.browser import can_browse, open_browser
from tests.support.hosts import require
from tests.support.made_up_cluster import cluster_facts
from tests.support.reports import large_report, report_saying, small_report

ATTACK = "</script><img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"


@pytest.fixture(scope="module")
def browser():
    require(can_browse(), "needs Chromium and Playwright")
    with open_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    contents = {
        "small": render_html(small_report(), cluster_facts()),
        "large": render_html(large_report(), cluster_facts(100)),
        "hostile": render_html(report_saying(ATTACK + "x" * 500), cluster_facts(actor=ATTACK)),
    }
    for name, content in contents.items():
        (folder / f"{name}.html").write_text(content, "utf-8")
    return {name: (folder / f"{name}.html").as_uri() for name in contents}


@pytest.fixture
def visit(browser, pages):
    """Opens a report, and afterwards checks that it loaded nothing and broke no policy."""
    complaints, opened = [], []

    def open_report(name, fragment="", **options):
        opened.append(page := browser.new_page(**options))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: request.url.startswith(pages[name]) or complaints.append(request))
        page.goto(pages[name] + fragment)
        return page

    yield open_report
    for page in opened:
        page.close()
    assert not complaints


def visible_findings(page):
    script = "cards => cards.filter(card => card.checkVisibility()).map(card => card.id)"
    return page.eval_on_selector_all(".story .finding", script)


def test_filters_keep_the_cause_above_what_matches(visit):
    page = visit("small")
    page.get_by_label("Severity").select_option("warning")
    assert visible_findings(page) == ["F3"]
    page.get_by_label("Severity").select_option("")
    page.locator("[name=node]").select_option("10.0.0.2")
    assert visible_findings(page) == ["F1"]
    page.locator("[name=node]").select_option("")
    page.get_by_role("searchbox").fill("actordiederror")
    assert visible_findings(page) == ["F1", "F2"]
    assert page.locator("output").text_content() == "1 of 4 findings match"


def test_five_hundred_findings_start_short_and_each_can_be_reached(visit):
    page = visit("large")
    assert len(visible_findings(page)) == 20
    page.get_by_role("searchbox").fill("Shard177 ")
    assert visible_findings(page) == ["F1", "F177"]
    page.evaluate("location.hash = '#F480'")
    page.locator("#F480 .remedy").wait_for()


def test_it_works_by_keyboard(visit):
    page = visit("small")
    page.locator("#F1 a").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.locator("#F2 .remedy").is_visible()

    flame = page.get_by_role("group", name="perf on")
    sgemm = flame.get_by_role("button", name="sgemm")
    assert sgemm.evaluate("button => button.style.width") == "70%"
    flame.get_by_role("button", name="all", exact=True).focus()
    page.keyboard.press("ArrowDown")
    assert page.locator(":focus").text_content() == "ray::Trainer.step (pid 412)"
    for key in ["ArrowDown"] * 4 + ["ArrowRight", "Enter"]:
        page.keyboard.press(key)
    assert page.locator(":focus").evaluate("b => [b.textContent, b.style.width]") == ["malloc", "100%"]
    assert sgemm.count() == 0
    page.keyboard.press("Escape")
    sgemm.click()
    assert sgemm.evaluate("button => button.style.width") == "100%"


def test_it_follows_the_colour_scheme(visit):
    page = visit("small", color_scheme="light")
    colours = "() => [getComputedStyle(document.body).backgroundColor, getComputedStyle(document.body).color]"
    light = page.evaluate(colours)
    page.emulate_media(color_scheme="dark")
    assert len({*light, *page.evaluate(colours)}) == 4


@pytest.mark.parametrize("name", ["large", "hostile"])
def test_a_narrow_screen_does_not_scroll_sideways(visit, name):
    page = visit(name, viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_strangers_text_is_shown_and_never_run(visit):
    page = visit("hostile")
    assert page.title().startswith("raydoctor: </script><img")
    assert page.locator("img").count() == 0
    assert ATTACK in page.locator("#F1 .title").text_content()
    assert page.locator(".flame button", has_text="<img src=x").count() == 3


def test_findings_can_be_read_without_scripts(visit):
    page = visit("small", java_script_enabled=False)
    assert page.locator("#F1 .remedy").is_visible()
    assert not page.locator("#filters").is_visible()
