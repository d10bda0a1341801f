"""An analyst's whole job in a real browser, on the CDNOW data."""

import json
import re

import polars as pl

SECTIONS = (
    *("Bake-offs", "Evaluations", "Backtests", "Protocols", "Models", "Comparators"),
    *("Champions", "Monitors", "Comparisons", "Case runs"),
    *("Sources", "Labels", "Datasets", "Deletions", "Members", "API keys", "Audit log"),
)


def spoiled(scores, folder):
    """The file with words where some scores should be."""
    rows = pl.read_csv(scores, infer_schema=False)
    spoilt = pl.int_range(pl.len()).is_in([2, 3, 4, 40])
    rows.with_columns(score=pl.when(spoilt).then(pl.lit("n/v")).otherwise("score")).write_csv(
        folder / scores.name
    )
    return folder / scores.name


def look_at_every_list(visitor, state):
    for section in SECTIONS:
        visitor.go(section)
        visitor.look(f"{section.lower().replace(' ', '-')}-{state}")


def test_from_sign_in_through_a_bad_file_to_the_report_and_a_deletion(
    visitor, site, cdnow, tmp_path
):
    visitor.look("sign-in")
    visitor.sign_in()
    visitor.look("home-empty")
    visitor.press("Start a bake-off")
    visitor.look("bakeoff-files")
    visitor.fill({"Outcomes": cdnow / "labels.csv", "The model's scores": cdnow / "gbdt.csv"})
    visitor.fill(
        {"Today's scores": [spoiled(cdnow / "recency.csv", tmp_path), cdnow / "bgnbd.csv"]}
    )
    visitor.press("Upload and preview")

    assert visitor.control("Score", "The model's scores").input_value() == "score"
    assert visitor.control("Predicted for").input_value() == "observed_at"
    visitor.fill({"repurchased_90d": True, "Entity type": "customer"})
    visitor.look("bakeoff-columns")
    with site.paused():
        visitor.press("Check the files")
        visitor.look("bakeoff-running")
    visitor.sees("1 thing stands in the way")
    visitor.sees("3–5, 41")
    visitor.look("bakeoff-check-failed")
    visitor.press("Fix the files or columns")
    visitor.look("bakeoff-fixing")
    visitor.press("Replace a file")
    visitor.fill({"Today's scores": cdnow / "recency.csv"})
    visitor.look("bakeoff-replacing")
    visitor.press("Upload and preview")
    visitor.press("Check the files")
    visitor.sees("The files are ready")
    visitor.look("bakeoff-checked")

    visitor.press("Choose the terms")
    visitor.fill({"Rule for auc": "No worse", "List size": "2000", "Name": "Repurchase"})
    visitor.press("Run the bake-off")
    visitor.sees("This rule needs a margin above 0.")
    visitor.look("bakeoff-terms")
    visitor.fill({"Margin for auc": "0.01"})
    visitor.press("Run the bake-off")
    visitor.sees("Proven no worse")
    visitor.sees(
        re.compile(r"In a list of 2,000 customers, gbdt finds \d+ \w+ cases .* than bgnbd")
    )
    visitor.look("report")
    visitor.unfold("Every other comparison, not part")
    visitor.page.locator("#other-comparisons").get_by_text("capture@5pct").wait_for()

    visitor.unfold("Export")
    report = json.loads(visitor.download("The report as JSON"))
    assert [each["decision"] for each in report["verdict"]["criteria"]] == ["PASS", "PASS"]
    (tmp_path / "report.html").write_bytes(visitor.download("One HTML file, to send or print"))
    report_url, requests = visitor.page.url, []
    visitor.page.on("request", lambda request: requests.append(request.url))
    visitor.page.goto((tmp_path / "report.html").as_uri())
    visitor.sees("Proven no worse")
    visitor.look("export")
    assert requests == [visitor.page.url]

    visitor.page.goto(report_url)
    visitor.go("Deletions")
    visitor.press("Delete entities")
    visitor.fill({"Ids": pl.read_csv(cdnow / "labels.csv", infer_schema=False)["customer_id"][77]})
    visitor.look("deletion-new")
    visitor.press("Show what would be cut")
    visitor.sees("What would be cut")
    visitor.fill({"I understand": True})
    visitor.look("deletion-preview")
    with site.paused():
        visitor.press("Delete for good")
        visitor.look("deletion-running")
    visitor.sees("Completed")
    assert visitor.page.get_by_role("row", name="gbdt.csv").inner_text().split()[1:] == [
        "Rewritten",
        "3",
    ]
    visitor.look("deletion")
    visitor.page.goto(report_url)
    visitor.press("Verify")
    visitor.sees("Changed by erasure")
    visitor.look("verification")
    for section in ("Home", "Bake-offs", "Deletions"):
        visitor.go(section)
        visitor.look(f"{section.lower()}-after-a-bakeoff")


def add_scores(visitor, kind, file):
    visitor.go(f"{kind.capitalize()}s")
    visitor.press(f"Add a {kind}")
    visitor.fill({"CSV, Parquet or Excel file": file})
    visitor.press("Upload and preview")
    visitor.look(f"{kind}-new")
    visitor.press("Register")


def compare_two_runs(visitor, folder):
    for name, wrong, outcome in [("twice", 0, "Failed"), ("old", 20, "Ready"), ("new", 3, "Ready")]:
        ids = [1, 1] if name == "twice" else range(200)
        pl.DataFrame({"case_id": ids, "ok": [n >= wrong for n in ids]}).write_csv(
            folder / f"{name}.csv"
        )
        visitor.go("Case runs")
        visitor.press("Add a case run")
        visitor.fill({"CSV, JSON, Parquet or Excel file": folder / f"{name}.csv"})
        visitor.press("Add")
        visitor.sees(outcome)
        visitor.look(f"case-run-{name}")
    visitor.go("Comparisons")
    visitor.page.locator("main .button.primary").click()
    visitor.fill({"Candidate": "new", "Baseline": "old", "Metric of rule 1": "ok"})
    visitor.fill({"Which way is better, in rule 1": "Higher", "Claim of rule 1": "Better"})
    visitor.look("comparison-new")
    visitor.press("Compare")
    visitor.sees("+8.5")
    visitor.look("comparison")


def test_from_raw_events_to_a_delivered_list(visitor, site, cdnow, tmp_path):
    visitor.sign_in()
    look_at_every_list(visitor, "empty")

    visitor.go("Sources")
    visitor.press("Add a source")
    visitor.fill({"CSV, Parquet or Excel file": cdnow / "events.csv"})
    visitor.look("source-drop")
    visitor.press("Upload and preview")
    visitor.fill({"Entity type": "customer", "cds": True, "amount": True})
    visitor.unfold("Conditions")
    visitor.look("source-new")
    with site.paused():
        visitor.press("Add the source")
        visitor.look("source-running")
    visitor.sees("Synced")
    visitor.press("Add files")
    visitor.fill({"CSV, Parquet or Excel files": cdnow / "recency.csv"})
    visitor.press("Upload")
    visitor.sees("Why recency.csv failed")
    visitor.look("source")

    visitor.press("Define a label")
    months = ("1997-05", "1997-06", "1997-07", "1997-10", "1998-01", "1998-04")
    visitor.fill({"Name": "repurchase", "What the entity does": "Does something"})
    visitor.fill(
        {"Within how many days": "90", "Counted from": "\n".join(f"{m}-01" for m in months)}
    )
    visitor.unfold("More options")
    visitor.look("label-new")
    visitor.press("Define the label")
    visitor.look("label")
    label_url = visitor.page.url

    add_scores(visitor, "comparator", spoiled(cdnow / "recency.csv", tmp_path))
    visitor.sees("3–5, 41")
    visitor.look("comparator-failed")
    visitor.press("Upload a corrected file")
    visitor.fill({"CSV, Parquet or Excel file": cdnow / "recency.csv"})
    visitor.press("Upload and preview")
    with site.paused():
        visitor.press("Register")
        visitor.look("comparator-running")
    visitor.sees("23,570")
    visitor.look("comparator")

    visitor.page.goto(label_url)
    visitor.press("Declare a protocol")
    visitor.fill({"Name": "Every quarter", "Slots": "today", "List size": "2000"})
    visitor.unfold("Narrower rules")
    visitor.look("protocol-new")
    visitor.press("Declare")
    visitor.look("protocol-empty")
    protocol_url = visitor.page.url
    visitor.press("Build a dataset")
    visitor.fill({"Or targets from this time on": "2030-01-01T00:00"})
    visitor.look("dataset-new")
    visitor.press("Build")
    visitor.sees("no_test_targets")
    visitor.look("dataset-failed")
    visitor.page.goto(protocol_url)
    visitor.press("Build a dataset")
    visitor.fill({"Or targets from this time on": "1997-10-01T00:00"})
    visitor.press("Build")
    visitor.sees("70,710")
    visitor.look("dataset")
    visitor.unfold("Download")
    assert visitor.download("Test split as CSV").count(b"\n") == 70_711

    visitor.press("Evaluate on it")
    visitor.press("Continue")
    visitor.fill({"Comparator for": "recency"})
    visitor.look("evaluation-new")
    with site.paused():
        visitor.press("Evaluate")
        visitor.look("evaluation-running")
    visitor.sees("The bar to clear")
    visitor.look("report-baseline")

    pl.read_csv(cdnow / "bgnbd.csv", infer_schema=False).head(900).write_csv(tmp_path / "few.csv")
    for file, outcome in [
        (tmp_path / "few.csv", "model_coverage_gap"),
        (cdnow / "gbdt.csv", "Proven better"),
    ]:
        add_scores(visitor, "model", file)
        visitor.sees("Promotion")
        visitor.press("Evaluate")
        visitor.press("Continue")
        visitor.fill({"Comparator for": "recency"})
        visitor.press("Evaluate")
        visitor.sees(outcome)
        visitor.look(f"evaluation-of-{file.stem}")
    visitor.press("Beside the baseline")
    visitor.look("side-by-side")
    visitor.press("The whole model report")
    visitor.press("Promote")
    visitor.press("Promote")
    visitor.press("Deliver a ranked list")
    visitor.look("delivery-new")
    visitor.press("Rank")
    visitor.sees("Give fresh ones")
    visitor.look("delivery-stopped")
    visitor.page.get_by_label("Give fresh ones").check()
    visitor.press("Accept those ticked")
    visitor.sees("Entities ranked")
    visitor.look("delivery")
    delivered = pl.read_csv(visitor.download("Download CSV"))
    assert (delivered.height, delivered["list"].sum()) == (23_570, 2_000)
    visitor.press("gbdt")
    visitor.look("model")
    visitor.page.goto(protocol_url)
    visitor.look("protocol")
    visitor.press("Backtest")
    visitor.fill({"Model": "gbdt", "Comparator for": "recency"})
    visitor.look("backtest-new")
    with site.paused():
        visitor.page.locator("main button.primary").click()
        visitor.sees("This page updates itself")
        visitor.look("backtest-running")
    visitor.sees("Mean of 3 periods")
    visitor.look("backtest")
    compare_two_runs(visitor, tmp_path)

    visitor.go("API keys")
    visitor.press("Create a key")
    visitor.fill({"What it is for": "nightly"})
    visitor.press("Create")
    visitor.look("key")
    key = visitor.page.locator(".secret").inner_text()
    visitor.press("I have copied it")
    assert key not in visitor.page.content()
    look_at_every_list(visitor, "full")
    visitor.go("API keys")
    visitor.press("Revoke")
    visitor.sees("The key is revoked.")


def test_the_frame_works_by_keyboard_on_a_phone_and_in_the_dark(visitor):
    visitor.sign_in()
    page = visitor.page
    page.keyboard.press("Tab")
    assert page.locator(":focus").inner_text() == "Skip to the content"
    page.emulate_media(color_scheme="dark")
    visitor.look("home-dark")
    page.set_viewport_size({"width": 390, "height": 800})
    assert not page.get_by_role("link", name="Members").is_visible()
    page.get_by_role("button", name="Menu").press("Enter")
    page.get_by_role("link", name="Members").press("Enter")
    visitor.sees("A viewer reads.")
    page.get_by_role("link", name="Test", exact=True).press("Enter")
    page.get_by_text("This is the test environment.").wait_for()
    visitor.press("Add a member")
    visitor.fill({"Username": "nobody"})
    visitor.press("Add")
    visitor.sees("There is no user named")
    visitor.look("member-new")
    page.goto("/password")
    visitor.look("password")
