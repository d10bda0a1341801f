import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from benchmarks.interfaces.files import MONTHS, an_entity
from tests.installation import Installation
from tests.pages.form_values import form_values

PASSWORD = "correct horse battery"


class PageUser:
    """Sends each form as a browser would, and polls a page that is waiting."""

    poll_seconds = 0.02

    def __init__(self, installation: Installation, http: httpx.Client, project: str) -> None:
        name = f"admin-of-{project}"
        installation.run(
            *("users", "create", name, "--project", project, "--role", "admin"),
            TESSERA_PASSWORD=PASSWORD,
        )
        self._http = http
        self.open("/sign-in")
        self.send({"username": name, "password": PASSWORD})
        self.home = self.path

    def open(self, path: str) -> None:
        self._arrive(self._http.get(path, follow_redirects=True))

    def send(self, values: dict[str, Any] | None = None, to: str = "", **files: Path) -> None:
        response = self._http.post(
            to or self._page.url,
            data=form_values(self._page.text) | (values or {}),
            files={name: (path.name, path.read_bytes()) for name, path in files.items()} or None,
            follow_redirects=True,
        )
        assert response.history, f"{response.url} refused the form"
        self._arrive(response)

    def download(self, path: str) -> None:
        self._http.get(path).raise_for_status()

    def _arrive(self, response: httpx.Response) -> None:
        self._page, self.path = response.raise_for_status(), response.url.path
        if 'id="poll"' in response.text:
            while (
                "HX-Refresh"
                not in self._http.get(self.path, headers={"HX-Trigger": "poll"}).headers
            ):
                time.sleep(self.poll_seconds)
            self.open(str(response.url))
        assert 'class="notice bad"' not in self._page.text, self.path

    def first_choice(self, name: str) -> str:
        options = self._page.text.partition(f'name="{name}"')[2]
        return re.findall(r'<option value="(\w+)"', options)[0]

    @property
    def record_id(self) -> str:
        return self.path.rpartition("/")[2]


def journey(user: PageUser, files: dict[str, Path]) -> Iterator[str]:
    def begin(section: str, values: dict[str, Any] | None = None, **dropped: Path) -> None:
        user.open(f"{user.home}/{section}/new")
        user.send(values, **dropped)

    begin("bakeoffs", labels=files["outcomes"], model=files["new"], comparator=files["old"])
    user.send({"labels.column_mapping.labels": "cancelled", "slices": "plan"})
    yield "Preflight"
    user.open(f"{user.path}/terms")
    user.send()
    yield "Bake-off, after a preflight"
    report = user.path
    user.open(report)
    yield "Read a report"
    user.download(f"{report}/export?format=html")
    yield "Export it as HTML"
    user.send(to=f"{report}/verify")
    yield "Verify it"
    begin("backtests")
    user.send({"model_id": user.first_choice("model_id")})
    yield "Backtest it"

    begin("sources", file=files["events"])
    user.send({"entity_type": "account", "column_mapping.values": "minutes"})
    user.open(f"{user.path}/label")
    anchors = "\n".join(month.isoformat() for month in MONTHS)
    user.send({"name": "idle", "source.horizon_days": 30, "source.anchors.at": anchors})
    label = user.record_id
    begin(
        "protocols",
        {
            "name": "bar",
            "labels": label,
            "kind_auc": "superiority",
            "reference_checks": ["recency", "linear", "gbdt"],
        },
    )
    protocol = user.path
    begin("datasets", {"labels": label, "share": 50})
    dataset = user.path
    user.open(f"{protocol}/evaluate")
    user.send()
    yield "Events to the bar"
    user.download(f"{dataset}/targets?split=train")
    yield "Export the train split"
    begin("comparators", file=files["old"])
    user.send()
    yield "Register a score file"

    runs = {}
    for side in ("candidate", "baseline"):
        begin("case-runs", {"entity_type": "question"}, file=files[side])
        runs[f"{side}_run_id"] = user.record_id
    begin("comparisons", runs | {"policy": files["policy"].read_text()})
    yield "Compare two runs"
    begin(
        "deletions", {"entity_type": "account", "entity_ids": an_entity(files), "understood": "on"}
    )
    yield "Delete an entity"
