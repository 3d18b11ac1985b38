"""The HTML report in headless Chromium."""

from functools import cache

import pytest

from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.diagnosis.engine import diagnose
from raydoctor.diagnosis.scope import Scope
from raydoctor.facts.state.tables import nodes
from raydoctor.report.html.document import render_html
from tests.support.analysis import FIXTURES, bundle_of, catalogue, facts_of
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


@cache
def recorded(name):
    with open_inputs([str(FIXTURES / f"{name}.zip")]) as bundle:
        return facts_of(bundle)


def page_of(facts, **narrowing):
    return render_html(diagnose(facts, catalogue(), **narrowing), facts)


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
def visit(browser, pages, tmp_path):
    """Opens a report, and afterwards checks that it loaded nothing and broke no policy."""
    complaints, opened = [], []

    def open_report(name, fragment="", content=None, **options):
        if content:
            (path := tmp_path / f"{name}.html").write_text(content, "utf-8")
            pages[name] = path.as_uri()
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
    assert visible_findings(page) == ["F1", "F4"]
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


def test_a_failed_job_has_its_whole_traceback_with_library_frames_folded(visit):
    log = (
        "loading shard 7\nTraceback (most recent call last):\n"
        '  File "/app/main.py", line 9, in <module>\n    ray.get(refs)\n'
        + '  File "/venv/site-packages/ray/worker.py", line 5, in get\n    raise cause\n'
        * 12
        + "ray.exceptions.RayTaskError(KeyError): ray::clean() (pid=7, ip=10.0.0.1)\n"
        '  File "/app/clean.py", line 2, in clean\n    row["id"]\nKeyError: \'id\'\n'
    )
    whole = visit("failed", content=page_of(facts_of(bundle_of({"text/log": log})))).locator(".traceback")
    shown = whole.inner_text()
    assert all(part in shown for part in ("loading shard 7", "ray.get(refs)", 'row["id"]', "KeyError: 'id'"))
    assert "raise cause" not in shown
    whole.get_by_text("12 frames in ray").click()
    assert whole.inner_text().count("raise cause") == 12


@pytest.mark.parametrize("name", ["data", "core"])
def test_the_time_goes_where_the_verdict_says_also_on_a_phone(visit, name):
    facts = recorded(f"slow-jobs/{name}")
    report = diagnose(facts, catalogue())
    page = visit(name, content=render_html(report, facts), viewport={"width": 390, "height": 800})
    first, cause = page.locator(".job").first, report.findings[0]
    assert f"Job {cause.run} " in report.verdict
    assert first.locator("h3").inner_text().startswith(f"Job {cause.run} ")
    assert first.locator("li:has(a[href='#F1']) > samp").all_inner_texts() == [cause.details["operator"]]
    edges = page.eval_on_selector_all("#time *", "all => all.map(e => e.getBoundingClientRect().right)")
    assert max(edges) <= 390
    if name == "core":
        straggler = page.locator(".job", has_text="Job straggler")
        assert all(label in straggler.text_content() for label in ("10 ms", "1 h", "still running"))
        straggler.locator(".measure a").first.click()
        assert "task-straggler" in page.locator(".finding:target").inner_text()


def test_a_pipeline_that_ray_echoes_to_every_driver_is_shown_under_its_own_job(visit):
    page = visit("echo", content=page_of(recorded("slow-jobs/healthy-train-serve")))
    assert page.locator(".job:has(.pipeline) h3").inner_text().split() == ["Job", "steady_training"]


def test_the_node_filter_agrees_with_the_flag_where_nodes_share_an_address(visit):
    facts = recorded("bundles/ray-2.60")
    page, whole = visit("nodes", content=page_of(facts)), diagnose(facts, catalogue())
    choices = page.locator("[name=node] option").all_inner_texts()[1:]
    assert len(choices) > 2
    ids = {node.label: node.node_id for node in nodes(facts)}
    for choice in choices:
        page.locator("[name=node]").select_option(choice)
        shown = page.eval_on_selector_all(".story .finding:not([hidden], .context)", "e => e.map(f => f.id)")
        narrowed = diagnose(facts, catalogue(), Scope(nodes=(ids.get(choice, choice),)))
        assert {(f.rule, f.key) for f in whole.findings if f.id in shown} == {
            (f.rule, f.key) for f in narrowed.findings
        }


def test_a_narrowed_page_says_so_and_a_healthy_page_says_what_was_checked(visit):
    failed = recorded("bundles/failed-job")
    page = visit("narrowed", content=page_of(failed, only=["clock-skew"]))
    assert "Narrowed by --rule clock-skew" in page.locator("header").inner_text()
    assert page.locator("header").get_attribute("class") == "error"
    page = visit("later", content=page_of(failed, scope=Scope(since=4e9)))
    assert "Narrowed by --since" in page.locator("header").inner_text()
    assert page.locator("header").get_attribute("class") != "clear"
    page = visit("healthy", content=page_of(recorded("bundles/ray-2.60-healthy")))
    assert "No rule found a fault" in page.locator("header").inner_text()
    assert "node-dead" in page.locator("#checked").text_content()


def test_history_keeps_the_process_that_grew_and_died_and_the_disk_that_filled(visit):
    hosts = [
        {"time": t, "host": f"h{n}", "disk_free": 10**12 if n else 10**9 // t}
        for n in range(9)
        for t in (1, 2)
    ]
    large = [{"time": t, "host": "h0", "pid": n, "memory": 10**10} for n in range(9) for t in (1, 2, 3)]
    leak = [{"time": t, "host": "h0", "pid": 99, "title": "ray::Leak", "memory": t * 10**9} for t in (1, 2)]
    facts = facts_of(bundle_of({"history/hosts.json": hosts, "history/processes.json": large + leak}))
    page = visit("history", content=render_html(small_report(), facts))
    assert "h0" in page.locator(".plot", has_text="Free disk").locator("li").all_inner_texts()
    assert "ray::Leak" in page.locator(".plot", has_text="Memory by process").locator("ul").inner_text()


def test_a_link_opens_its_finding_every_time_and_back_restores_the_filters(visit):
    page = visit("small")
    link, remedy = page.locator("#runs a[href='#F1']"), page.locator("#F1 .remedy")
    page.get_by_label("Severity").select_option("warning")
    link.click()
    remedy.wait_for()
    page.locator("#F1 > summary").click()
    link.click()
    remedy.wait_for()
    page.get_by_role("searchbox").fill("zombie")
    link.click()
    remedy.wait_for()
    page.go_back()
    remedy.wait_for(state="hidden")
    assert (page.get_by_label("Severity").input_value(), visible_findings(page)) == ("warning", ["F3"])
    page.goto("about:blank")
    page.go_back()
    assert (page.get_by_label("Severity").input_value(), visible_findings(page)) == ("warning", ["F3"])
