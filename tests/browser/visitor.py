"""Someone at a browser. Set SCREENSHOTS to a folder to keep a picture of each page they look at."""

import os
import re
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

PASSWORD = "correct horse battery"
WIDTHS = {"phone": 390, "desktop": 1280}
PATIENCE_MS = 180_000


@dataclass
class Site:
    installation: object
    process: object
    url: str

    @contextmanager
    def paused(self):
        """No job runs meanwhile, so that a page can be seen waiting."""
        [worker] = psutil.Process(self.process.pid).children()
        database = sqlite3.connect(self.installation.folder / "tessera.sqlite3", timeout=60)
        with closing(database):
            database.execute("BEGIN IMMEDIATE")  # So that it is not stopped holding the lock.
            worker.suspend()
        try:
            yield
        finally:
            worker.resume()


class Visitor:
    def __init__(self, page, name):
        self.page, self.name = page, name
        self.complaints = []
        page.set_default_timeout(30_000)
        # A breach of the content security policy is reported on the console too.
        page.on("console", self._hear)
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("dialog", self._answer)

    def _hear(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(f"{self.page.url}: {message.text}")

    def _answer(self, dialog):
        if dialog.type != "confirm":
            self.complaints.append(f"A script ran: {dialog.message}")
        dialog.accept()

    def sign_in(self):
        self.fill({"Username": self.name, "Password": PASSWORD})
        self.page.keyboard.press("Enter")
        self.sees("Get a first verdict")

    def go(self, section):
        self.page.get_by_role("navigation", name="Sections").get_by_text(
            section, exact=True
        ).click()
        self.page.wait_for_load_state()

    def press(self, name):
        main = self.page.locator("main")
        named = {"name": name, "exact": True}
        main.get_by_role("button", **named).or_(main.get_by_role("link", **named)).first.click()
        self.page.wait_for_load_state()

    def unfold(self, summary, within=None):
        self._part(within).locator("summary", has_text=summary).first.click()

    def fill(self, values, within=None):
        """By label. True ticks a box, a path drops a file, and text picks the option it begins."""
        for label, value in values.items():
            control = self.control(label, within)
            if value is True:
                control.check()
            elif not isinstance(value, str):
                control.set_input_files(value)
            elif control.evaluate("each => each.tagName") == "SELECT":
                options = control.locator("option").all_inner_texts()
                control.select_option(
                    label=min((o for o in options if o.startswith(value)), key=len)
                )
            else:
                control.fill(value)

    def control(self, label, within=None):
        start = re.compile(rf"^\s*{re.escape(label)}(?![\w@])".replace("/", r"\/"))
        controls = self._part(within).locator("input, select, textarea")
        return self._part(within).get_by_label(start).and_(controls).filter(visible=True).first

    def _part(self, heading):
        if heading is None:
            return self.page
        titled = self.page.get_by_role("heading", name=heading, exact=True)
        return self.page.locator("section", has=titled).first

    def sees(self, text):
        self.page.locator("main").get_by_text(text).filter(visible=True).first.wait_for(
            timeout=PATIENCE_MS
        )

    def download(self, name):
        with self.page.expect_download() as started:
            self.press(name)
        return Path(started.value.path()).read_bytes()

    def look(self, name):
        """At both widths, the page fits and axe-core finds nothing serious."""
        from axe_playwright_python.sync_playwright import Axe

        self.page.wait_for_load_state()
        for device, width in WIDTHS.items():
            self.page.set_viewport_size({"width": width, "height": 800})
            if folder := os.environ.get("SCREENSHOTS"):
                self.page.screenshot(
                    path=f"{folder}/{name}.{device}.png", full_page=True, caret="initial"
                )
            if self.page.evaluate("document.documentElement.scrollWidth") > width:
                self.complaints.append(f"{name} is wider than a {device}")
            found = Axe().run(self.page, options={"resultTypes": ["violations"], "preload": False})
            self.complaints += [
                f"{name} on a {device}: {each['id']} at {each['nodes'][0]['html'][:200]}"
                for each in found.response["violations"]
                if each["impact"] in ("serious", "critical")
            ]
