"""The sections of a report's page that say what the verdict is worth."""

import re
from html import unescape

import msgspec
import numpy as np
import pytest
from django.template.loader import render_to_string

from evaluations.report.schema import BaselineReport, ModelReport
from evaluations.report.sections import report_sections
from tessera.cli.printing import print_verdict
from tessera_core.sections import Shown
from tests.api.worth import MONEY, REGIONS, N, backwards_in_the_south, on_slice, report_of
from tests.client import HALF
from tests.pages.member import Member
from tests.shop import Shop, csv, valid_report


@pytest.fixture
def shop():
    return Shop(N)


def decoded(report):
    return msgspec.convert(report, ModelReport if "model" in report else BaselineReport)


def page(report):
    """The terminal must cope with whatever the page does."""
    print_verdict(decoded(report), details=True)
    context = {"report": decoded(report), "sections": report_sections(decoded(report), Shown.PAGE)}
    html = render_to_string("sections/all.html", context)
    assert not re.search(r"style=|<script|\bnan\b|\bNone\b", html)
    return html


def text(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def headings(html):
    return re.findall(r"<h2>([^<]*?) ?<", html)


def test_every_figure_is_shown_and_a_cell_stays_text(api, shop):
    regions = np.where(REGIONS == "north", "<script>", REGIONS).tolist()
    terms = {"slices": ["region"], "value_model": MONEY, "rules": [on_slice("south")]}
    scores = shop.scores(0.2), backwards_in_the_south(shop)
    report = report_of(api, shop, *scores, columns={"region": regions}, **terms)
    html = page(report)
    assert headings(html) == [
        *("What this test set can show", "What a list finds", "Money"),
        *("Who enters and leaves the list", "Deciles", "Calibration"),
        *("Groups against each other", "Slices"),
    ]
    for words in ("<script> 300 entities", "(empty)", "auc where region is south", "Finding a"):
        assert words in text(html)
    assert html.count('<span class="badge">Worse</span>') == 1


def test_each_fold_is_fetched_when_it_opens_and_an_export_has_them_all(api, shop):
    columns = {"plan": ["a", "b"] * (N // 2)}
    terms = {"slices": ["region", "plan"], "value_model": MONEY, "metrics": ["auc", "brier"]}
    report = report_of(api, shop, shop.scores(1), shop.scores(2), columns=columns, **terms)
    ana, path = Member("ana"), f"/reports/{report['report_id']}"
    folded, exported = ana.open(path).text, ana.open(f"{path}/export?format=html").getvalue()
    folds = re.findall(r'hx-get="\?open=((?:slices|deciles)[^"]*)"', folded)
    assert folds == ["deciles-1", "slices-1-1", "slices-1-2"]
    for fold, words in zip(folds, ["<caption>old", "by region", "by plan"], strict=True):
        opened = ana.open(f"{path}?open={fold}").text
        assert opened.count(words) == folded.count(words) + 1 == exported.decode().count(words)


def test_a_baseline_shows_each_reference_alone(api, shop):
    html = page(report_of(api, shop, shop.scores(1), value_model=MONEY))
    assert headings(html) == ["What a list finds", "Money", "Deciles", "Calibration"]
    assert "A list of 90 by old nets" in text(html)


def test_no_lead_is_drawn_over_a_comparator_that_is_not_judged(api, shop):
    html = page(report_of(api, shop, shop.scores(-2), shop.scores(2), value_model=MONEY))
    assert "the difference, and its 95% interval" not in html
    assert text(html).count("its scores may run backwards") == 3


@pytest.mark.parametrize("n_entities", [1, 3])
@pytest.mark.parametrize("outcome", [0, 1])
def test_a_handful_of_entities_with_one_outcome_still_show(api, n_entities, outcome):
    shop = Shop(n_entities)
    columns = {"outcome": [outcome] * n_entities, "region": ["north"] * n_entities}
    terms = {"slices": ["region"], "value_model": MONEY, "metrics": ["net_value@list"]}
    html = page(report_of(api, shop, shop.scores(1), shop.scores(1), columns=columns, **terms))
    assert "No slice is large enough to judge" in text(html)


def test_a_report_from_before_these_figures_has_no_sections(api, shop):
    report = report_of(api, shop, shop.scores(1), shop.scores(1))
    del report["worth"], report["verdict"]["criteria"][0]["power"]
    assert not page(report).strip()


@pytest.mark.parametrize(("metric", "n_curves"), [("macro_f1", 0), ("lift@10pct", 2)])
def test_classes_have_figures_when_a_list_is_judged(api, shop, metric, n_curves):
    tiers = np.where(shop.outcome, "gold", "plain")
    label = api.label_of(
        csv(shop.outcomes(outcome=tiers, hint=shop.hint)), task="multiclass", features=["hint"]
    )
    protocol = api.protocol([label], [], metrics=[metric], reference_checks=["linear"])
    dataset = api.build([label], split=HALF)["dataset_id"]
    html = page(valid_report(api, api.evaluate(protocol_id=protocol, dataset_id=dataset)))
    assert html.count("<h3>Share of all positives found") == n_curves
    assert ("when a list metric is a criterion" in html) == (not n_curves)
