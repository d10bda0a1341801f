"""What a user gives is used, or refused in words. It is never swapped for something else."""

import html
import re

import polars as pl
import pytest

from comparators.declarations import ScoreOptions
from comparators.pages import score_options
from tessera_core.datasets.pages.mapping import Preview
from tessera_core.declarations import fields_of
from tessera_core.uploads.models import Upload
from tests.client import EVERYONE, invalid, refusal
from tests.orders import orders
from tests.pages.member import file, words
from tests.shop import MARCH, csv

UNTIMED = {"entity_id": "customer_id", "score": "score"}


def link(page, text):
    return html.unescape(re.search(f'href="([^"]+)">{text}<', page.text)[1])


def errors(page):
    return page.context["form"].errors


@pytest.mark.parametrize("kind", ["comparator", "model"])
def test_a_newer_file_keeps_how_to_read_it_but_asks_for_its_own_date(ana, api, shop, kind):
    scores = csv(shop.scores(1).drop("scored_at"))
    options = {"as_of_value": "2025-10-01T00:00:00Z", "as_of_grace_hours": 3}
    lasting = {"score_transform": "negate", "as_of_until": "last_target"}
    october = api.register(kind, scores, column_mapping=UNTIMED, options=options | lasting)
    page = ana.open(f"/{kind}s/{october[f'{kind}_id']}")
    again = ana.form(link(page, "Read it another way"))
    assert again["options.as_of_value"] == "2025-10-01T00:00:00"

    form = ana.send(link(page, "Upload a newer file"), file=file(scores))
    assert "The earlier file had 2025-10-01T00:00:00Z" in words(form)
    assert errors(ana.send())
    ana.send(options__as_of_value="2026-04-01T00:00")
    april = api.wait(f"{kind}s/{ana.record_id}")
    assert april["options"] == lasting | {"as_of_value": "2026-04-01T00:00:00.000000Z"}


def test_a_newer_export_of_events_does_not_take_the_date_of_its_namesake(ana):
    first, second, newer = (orders(seed, customers=600, rows=1000) for seed in range(3))
    ana.send("bakeoffs/new", events=[file(first, "a.csv"), file(second, "b.csv")])
    dates = "a.csv = 2026-06-01\nb.csv = 2026-07-01"
    window = {"window__horizon_days": "10", "window__anchors__at": "2026-02-01"}
    ana.send(events__options__exported_at=dates, **window)
    ana.wait()
    ana.send(f"bakeoffs/new?like={ana.record_id}", events=file(newer, "b.csv"))
    assert re.findall(r"\w+\.csv", ana.form()["events.options.exported_at"]) == ["a.csv"]


def test_a_column_that_the_newer_file_lacks_is_not_swapped_for_none(ana, api, shop):
    earlier = api.comparator(csv(shop.scores(1)))
    ana.send(f"comparators/new?like={earlier}", file=file(shop.scores(1).rename({"score": "p"})))
    assert "“score” is not available" in errors(ana.send())["column_mapping.score"][0]


def test_a_field_that_the_form_lacks_is_refused(ana, shop):
    ana.send("comparators/new", file=file(shop.scores(1)))
    assert "no place for options.colour" in words(ana.send(options__colour="red"))


@pytest.mark.parametrize("job", ["evaluate", "backtest"])
def test_evaluate_on_it_never_takes_another_dataset(ana, api, shop, job):
    label = api.label_of(csv(shop.outcomes()))
    rival = api.comparator(csv(shop.scores(1)))
    early = api.protocol([label], [rival])
    dataset = api.build([label], split=EVERYONE)["dataset_id"]
    late = api.protocol([label], [rival], metrics=["auc"])
    api.build([label], split=EVERYONE)

    choosing = ana.open(link(ana.open(f"/datasets/{dataset}"), "Evaluate on it"))
    assert [each for each, _ in choosing.context["form"].fields["id"].choices] == [early]
    ana.send()
    assert ana.form()["dataset_id"] == dataset

    page = ana.open(f"/protocols/{late}/{job}?dataset_id={dataset}")
    assert "declared after this dataset was built" in words(page)
    assert "not available" in errors(ana.send())["dataset_id"][0]
    assert api.get("evaluations")["items"] == api.get("backtests")["items"] == []


def test_every_option_of_a_score_file_has_a_field():
    assert set(score_options(Preview(Upload()))) == {
        f"options.{name}" for name in fields_of(ScoreOptions)
    }


def test_a_confidence_and_late_rows_can_be_declared_in_the_form(ana, api, shop):
    scores = shop.scored([0.6, 0.9] * 200).with_columns(said=pl.Series(["stay", "go"] * 200))
    ana.send("comparators/new", file=file(scores))
    options = {"confidence_in": "said", "positive_value": "go", "as_of_grace_hours": 0}
    ana.send(column_mapping__score="score", **{f"options__{k}": v for k, v in options.items()})
    made = api.wait(f"comparators/{ana.record_id}")
    assert (made["status"], made["options"]) == ("ready", options)
    ana.send(link(ana.open(), "Read it another way"))
    assert api.get(f"comparators/{ana.record_id}")["options"] == options


@pytest.mark.parametrize("kind", ["comparator", "model"])
def test_a_failed_file_offers_all_its_remedies_and_they_fill_in_the_form(ana, api, kind):
    rows = b"customer_id,scored_at,score\na,01/02/2026,High\nb,03/02/2026,Low\n"
    failed = api.register(kind, rows)
    page = ana.open(f"/{kind}s/{failed[f'{kind}_id']}")
    assert all(each["words"].replace("`", "") in words(page) for each in failed["remedies"])
    needs = {each["need"] for each in failed["remedies"]}
    assert needs == {"time_format", "timezone", "score_map"}

    chosen = "&".join(f"remedy.{need}=0" for need in needs)
    address = re.search('method="get" action="([^"]+)"', page.text.partition("<main")[2])[1]
    ana.send(f"{address}?like={ana.record_id}&{chosen}")
    mended = api.wait(f"{kind}s/{ana.record_id}")
    assert (mended["status"], set(mended["options"])) == ("ready", needs)


@pytest.mark.parametrize(
    "body",
    [
        '{"name": "a", "name": "b"}',
        '{"options": {"timezone": "UTC", "time\\u007aone": "Asia/Tokyo"}}',
        '{"rules": [{"margin": 0.1, "margin": 0}]}',
    ],
)
def test_a_repeated_json_key_is_refused_at_any_depth(api, body):
    headers = {"Content-Type": "application/json"}
    answer = api.request("POST", "comparators", content=body, headers=headers)
    assert refusal(answer) == invalid("repeated_key")


def test_a_repeated_parameter_is_refused_unless_it_says_the_same(ana, api, shop):
    dataset = shop.prepare(api, shop.scores(1))["dataset_id"]
    for path in ("labels?page_size=1&page_size=2", f"datasets/{dataset}/targets?split=a&split=b"):
        assert refusal(api.request("GET", path))[-1] == "repeated_parameter"
    assert len(api.get("labels?page_size=1&page_size=1")["items"]) == 1
    page = ana.client.get(f"{ana.home}/evaluations?verdict=passed&verdict=not_passed")
    assert page.status_code == 400
    assert "is given more than once" in words(page)


def test_a_second_file_for_a_part_that_takes_one_is_refused(ana, api, shop):
    first, second = (api.upload(csv(shop.scores(skill))) for skill in (1, 2))
    page = ana.client.get(f"{ana.home}/bakeoffs/new?labels={first}&labels={second}")
    assert "give at most 1" in words(page)


def test_no_word_of_a_long_search_is_ignored(ana, api, shop):
    api.comparator(csv(shop.scores(1)), name="vendor")
    assert len(ana.open("comparators?q=vendor").context["sheet"]) == 1
    assert len(ana.open(f"comparators?q={'vendor+' * 30}other").context["sheet"]) == 0


def test_a_time_column_beside_one_time_for_all_is_refused(ana, shop):
    ana.send("comparators/new", file=file(shop.scores(1)))
    assert errors(ana.send(column_mapping__as_of="scored_at", options__as_of_value=MARCH[:16]))
