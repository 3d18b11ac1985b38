"""The system's Chromium, headless and kept from calling out."""

import importlib.util
import os
import shutil
from contextlib import contextmanager

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def _chromium():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def can_browse():
    return bool(_chromium() and importlib.util.find_spec("playwright"))


@contextmanager
def open_browser():
    from playwright.sync_api import sync_playwright

    # Chromium's sandbox does not start as root.
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=_chromium(), args=_QUIET, chromium_sandbox=not is_root
        )
