import json
import re

import polars as pl
import pytest

from tests.pages.member import words
from tests.shop import csv


def page_of(ana, evaluation):
    return ana.open(f"/reports/{evaluation['report_id']}")


def export(ana, evaluation, file_format):
    path = f"/reports/{evaluation['report_id']}/export?format={file_format}"
    return b"".join(ana.open(path).streaming_content)


def found_in_list(shop, scores, size):
    return int(shop.outcome[scores["score"].arg_sort(descending=True)[:size]].sum())


@pytest.mark.parametrize(
    ("terms", "bars"),
    [
        ({"margins": {"auc": 0.05}}, [0.05]),
        ({"metrics": ["brier"], "margins": {"brier": 0.01}}, [-0.01]),
        (
            {"rules": [{"id": "r", "kind": "non_inferiority", "metric": "auc", "margin": 0.1}]},
            [-0.1],
        ),
        (
            {"rules": [{"id": "r", "kind": "equivalence", "metric": "auc", "margin": 0.1}]},
            [-0.1, 0.1],
        ),
    ],
)
def test_the_plot_places_an_interval_against_zero_and_the_margin(api, shop, ana, terms, bars):
    evaluation = api.evaluate(**shop.prepare(api, shop.scores(0.5), model=shop.scores(2), **terms))
    plot = re.search('<svg class="plot".*?</svg>', page_of(ana, evaluation).text, re.DOTALL)[0]

    def positions(pattern):
        return [float(each) for each in re.findall(pattern + r'="([\d.]+)%"', plot)]

    [criterion] = evaluation["report"]["verdict"]["criteria"]
    [zero], [dot] = positions('class="zero" x1'), positions("cx")
    marks = ('class="interval" x1', r'class="interval" \S+ x2', 'class="margin" x1')
    drawn = [(x - zero) / (dot - zero) * criterion["delta"] for m in marks for x in positions(m)]
    assert drawn == pytest.approx([*criterion["delta_ci95"], *bars], abs=1e-3)


def test_the_answer_counts_what_the_list_finds_beyond_the_best_comparator(api, shop, ana):
    weak, strong, new = shop.scores(0.1), shop.scores(1), shop.scores(4)
    body = shop.prepare(api, weak, strong, model=new, banding_policy={"list_size": 120})
    bar, more = found_in_list(shop, strong, 120), found_in_list(shop, new, 120)
    evaluation = api.evaluate(**body)
    sentence = (
        rf"In a list of 120 customers, new finds {more - bar} more cases of “outcome” than old2"
    )
    low, high = map(
        int, re.search(rf"{sentence} \((\d+) to (\d+)\)", words(page_of(ana, evaluation))).groups()
    )
    [exact] = [
        [120 * bound for bound in each["delta_ci95"]]
        for each in evaluation["report"]["beats_baseline_at_margin"]
        if (each["metric"], each["arm"]) == ("precision@list", evaluation["comparator_ids"][1])
    ]
    assert exact[0] - 1 < low <= exact[0] + 1e-6
    assert exact[1] - 1e-6 <= high < exact[1] + 1

    del body["model_id"]
    baseline = api.evaluate(**body)
    assert f"old2 finds {bar} cases of “outcome”." in words(page_of(ana, baseline))
    for either in (baseline, evaluation):
        both = words(ana.open(f"/reports/{either['report_id']}/beside"))
        assert both.index("The bar to clear") < both.index("Proven better")
        assert "different targets" not in both


def test_the_answer_admits_a_loss_and_a_doubt(api, shop, ana):
    good = shop.scores(3)
    body = shop.prepare(api, good, model=shop.scores(0.3), banding_policy={"list_size": 120})
    assert re.search(r"finds \d+ fewer cases", words(page_of(ana, api.evaluate(**body))))
    same = api.evaluate(**body | {"model_id": api.model(csv(good))})
    assert re.search(
        r"as many cases of “outcome” as old1 \((0 to 0|from \d+ fewer to \d+ more)\)",
        words(page_of(ana, same)),
    )


def test_a_gain_never_stands_alone_above_a_lost_verdict(api, shop, ana):
    body = shop.prepare(api, shop.scores(0.2), model=shop.scores(3), margins={"auc": 0.9})
    assert "<h1>Not better, although in a list of 40" in page_of(ana, api.evaluate(**body)).text


def test_a_list_that_holds_everyone_is_explained(api, shop, ana):
    body = shop.prepare(
        api, shop.scores(1), model=shop.scores(3), banding_policy={"list_size": 2000}
    )
    assert "list of 2,000 holds every tested entity" in words(page_of(ana, api.evaluate(**body)))


def test_there_is_no_plain_answer_while_a_comparator_cannot_be_judged(api, shop, ana):
    backwards = shop.scores(-2)
    evaluation = api.evaluate(**shop.prepare(api, shop.scores(1), backwards, model=shop.scores(4)))
    page = words(page_of(ana, evaluation))
    assert "In a list of" not in page.partition("Criteria")[0]
    assert "could not be judged against old2" in page


def test_an_amount_is_answered_by_its_error(api, shop, ana):
    spend = shop.random.normal(50, 10, len(shop.outcome))
    label = api.label_of(csv(shop.outcomes(outcome=spend)), task="regression")
    old = api.comparator(csv(shop.scored(spend + 3)), name="old")
    evaluation = api.evaluate(
        protocol_id=api.protocol([label], [old], metrics=["mae"]),
        dataset_id=api.build([label])["dataset_id"],
        model_id=api.model(csv(shop.scored(spend - 1)), name="new"),
    )
    assert re.search(
        r"new misses “outcome” by 2\.0+ less than old does", words(page_of(ana, evaluation))
    )


def test_a_heat_map_shows_the_reports_matrix(api, shop, ana):
    evaluation = api.evaluate(**shop.prepare(api, shop.scores(1), model=shop.scores(2)))
    [matrix] = evaluation["report"]["decision_metrics"]["labels"][0]["band_matrices"]
    cells = re.findall(r'<td class="heat-(\d)">(\d+)', page_of(ana, evaluation).text)
    assert [int(count) for _, count in cells] == [
        n for row in matrix["counts"][:3] for n in row[:3]
    ]
    shades = [shade for shade, _ in sorted(cells, key=lambda cell: int(cell[1]))]
    assert shades == sorted(shades)


def test_every_state_of_an_evaluation_has_a_page(api, shop, ana):
    late = shop.scores(1).with_columns(scored_at=pl.lit("2026-04-01T00:00:00Z"))
    body = shop.prepare(api, shop.scores(1), late, shop.scores(1).head(100))
    assert "<progress" in page_of(ana, api.create("evaluations:baseline", body)).text

    def poll():
        return ana.client.get(ana.address, headers={"HX-Trigger": "poll"})

    assert poll().text.startswith("<progress")
    assert ana.client.get(f"{ana.address}/export?format=html").status_code == 400
    bar = ana.wait()
    assert poll().headers["HX-Refresh"] == "true"
    for shown in ("The bar to clear", "old2 could not be graded", "100 hash:", "covers only 100"):
        assert shown in bar
    failed = api.evaluate(**body, model_id=api.model(csv(shop.scores(1).head(5))))
    assert "model_coverage_gap" in words(page_of(ana, failed))
    assert "running again" in words(ana.post(f"{ana.address}/relaunch"))


def test_an_automatic_evaluation_leads_with_its_gate(api, shop, ana):
    dataset_id = shop.prepare(api, shop.scores(1), trainable=True)["dataset_id"]
    model_id = api.model(csv(shop.scores(0.2)), dataset_id=dataset_id)
    [evaluation] = api.get("evaluations")["items"]
    assert "G1 failed on outcome" in words(page_of(ana, evaluation))
    assert "G1 failed" in words(ana.open("/"))
    assert "Promotion needs G1 to pass" in words(ana.post(f"/models/{model_id}/promote"))
    assert set(pl.read_csv(export(ana, evaluation, "csv"))["arm"]) == {"recency", "linear", "gbdt"}


def test_exports_hold_the_report(api, shop, ana):
    evaluation = api.evaluate(**shop.prepare(api, shop.scores(1), model=shop.scores(3)))
    assert json.loads(export(ana, evaluation, "json")) == evaluation["report"]
    [criterion] = evaluation["report"]["verdict"]["criteria"]
    [row] = pl.read_csv(export(ana, evaluation, "csv")).to_dicts()
    assert (row["reference"], row["decision"]) == ("old1", "PASS")
    assert [row["delta_low"], row["delta_high"]] == criterion["delta_ci95"]
    page = export(ana, evaluation, "html").decode()
    assert evaluation["fingerprint"] in page
    assert not re.search(r"<script|<link|\b(src|href)=|url\(|@import", page)


def test_a_protocol_shows_each_slots_verdicts_over_time(api, shop, ana):
    body = shop.prepare(api, comparator_slots=["vendor"])
    for month in ("may", "june"):
        slots = {"vendor": api.comparator(csv(shop.scores(1)))}
        api.evaluate(**body, slots=slots, model_id=api.model(csv(shop.scores(3)), name=month))
    history = words(ana.open(f"/protocols/{body['protocol_id']}")).partition("criterion over time")[
        2
    ]
    assert history.count("against vendor") == 1
    assert history.index("may") < history.index("june")
