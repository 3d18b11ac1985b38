"""Remake the README's terminal report and docs/report.png from real bundles. Needs Chromium."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.browser import open_browser

ROOT = Path(__file__).parents[1]
BUNDLE = "fixtures/bundles/failed-job.zip"
PICTURED = "fixtures/bundles/ray-2.60.zip"
SAMPLE = re.compile(r"(?s)(?<=<!-- report:start -->\n).*?(?=<!-- report:end -->)")


def analyze(*arguments: str) -> str:
    command = [sys.executable, "-m", "raydoctor", "analyze", *arguments]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def terminal_sample() -> str:
    """The verdict and the first cause, with what it led to."""
    parts = analyze(BUNDLE).split("-" * 80 + "\n")
    shown = ("-" * 80 + "\n").join(parts[:2]) + ("...\n" if parts[2:] else "")
    return f"```console\n$ raydoctor analyze {BUNDLE}\n{shown}```\n"


def write_readme() -> None:
    readme = ROOT / "README.md"
    text, count = SAMPLE.subn(lambda _: terminal_sample(), readme.read_text("utf-8"))
    if count != 1:
        sys.exit("README.md needs the lines <!-- report:start --> and <!-- report:end -->, once each.")
    readme.write_text(text, "utf-8")


def write_picture() -> None:
    with tempfile.TemporaryDirectory() as folder, open_browser() as browser:
        report = Path(folder, "report.html")
        report.write_text(analyze(PICTURED, "--format", "html"), "utf-8")
        page = browser.new_page(viewport={"width": 1100, "height": 900}, color_scheme="light")
        page.goto(report.as_uri())
        # Down to the end of the timeline.
        box = page.locator("#timeline").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1100, "height": box["y"] + box["height"] + 16}
        page.screenshot(path=ROOT / "docs" / "report.png", clip=clip, full_page=True)


if __name__ == "__main__":
    write_picture()
    write_readme()
