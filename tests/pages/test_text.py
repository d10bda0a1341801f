"""Whatever users write or upload stays text on every page that can be reached from the start."""

import html
import re

import polars as pl

from tests.client import HALF, SCORE_MAPPING, label_body
from tests.pages.member import Member, file
from tests.shop import MARCH, csv

MARKUP = "\"><x-ray a='`{{7}}`"
FORMULA = "=HYPERLINK(1)"


def crawl(member):
    """One page of each kind for each record."""
    pages, waiting = {}, [member.home]
    while waiting:
        path = waiting.pop()
        if path not in pages:
            response = member.open(path)
            is_page = response["Content-Type"].startswith("text/html")
            pages[path] = response.getvalue().decode() if is_page else ""
            links = re.findall(r'<a [^>]*href="(/(?!admin|docs|\w+/test)[^"]+)"', pages[path])
            waiting += map(html.unescape, links)
    return pages


def test_markup_stays_text_on_every_page(connect, shop):
    api, ana = connect(project=MARKUP), Member("ana", project=MARKUP)
    table = shop.outcomes(hint=shop.hint, **{MARKUP: [MARKUP, "b"] * 200})
    source_id = api.source(name=MARKUP)
    api.add_file(source_id, csv(table), file_name=MARKUP)
    api.add_file(source_id, b"nothing,here\n1,2\n", file_name=MARKUP)
    label = api.create(
        "labels",
        label_body(source_id)
        | {
            "name": MARKUP,
            "source": label_body(source_id)["source"]
            | {"feature_columns": ["hint"], "slice_columns": [MARKUP]},
        },
    )["label_id"]
    mapping = SCORE_MAPPING | {"score": MARKUP}
    scores = {"name": MARKUP, "column_mapping": mapping}
    old = api.comparator(csv(shop.scores(1).rename({"score": MARKUP})), **scores)
    api.comparator(
        csv(shop.scored([MARKUP] * 400).rename({"score": MARKUP})),
        **scores,
        options={"score_map": {f"{MARKUP}!": 1}},
    )
    rule = {"id": MARKUP, "kind": "superiority", "metric": "auc"}
    protocol_id = api.protocol(
        [label],
        [],
        name=MARKUP,
        comparator_slots=[MARKUP],
        slices=[MARKUP],
        rules=[rule | {"slice": {"column": MARKUP, "value": MARKUP}}],
        value_model={"value_per_positive": 9, "cost_per_contact": 1},
        banding_policy={"bands": [{"band": MARKUP, "top_fraction": 1}]},
    )
    body = {"protocol_id": protocol_id, "slots": {MARKUP: old}}
    body["dataset_id"] = api.build([label], split=HALF)["dataset_id"]
    model_id = api.model(csv(shop.scores(6).rename({"score": MARKUP})), **scores)
    api.evaluate(**body)
    api.evaluate(**body, model_id=model_id)
    ana.post(f"/models/{model_id}/promote")
    api.create("deliveries", {"model_id": model_id, "protocol_id": protocol_id, "as_of": MARCH})
    ana.send("keys/new", name=MARKUP)
    ana.send("bakeoffs/new", labels=file(table, MARKUP), comparator=file(shop.scores(1), MARKUP))
    ana.send(labels__column_mapping__labels="outcome")
    ana.wait()

    pages = crawl(ana) | {"search": ana.open(f"models?q={MARKUP}").text}
    assert len(pages) > 50
    assert [path for path, page in pages.items() if "<x-ray" in page] == []
    assert all("&lt;x-ray" in page for path, page in pages.items() if path.endswith("format=html"))
    assert "default-src 'self'" in ana.open("/").headers["Content-Security-Policy"]


def test_a_formula_stays_text_in_the_criteria(api, shop, ana):
    label = api.label_of(csv(shop.outcomes()), name=FORMULA)
    old = api.comparator(csv(shop.scores(3)), name=f"@{FORMULA}")
    evaluation = api.evaluate(
        protocol_id=api.protocol([label], [old]),
        dataset_id=api.build([label])["dataset_id"],
        model_id=api.model(csv(shop.scores(1))),
    )
    exported = ana.open(f"/reports/{evaluation['report_id']}/export?format=csv").getvalue()
    [row] = pl.read_csv(exported).to_dicts()
    assert (row["label"], row["reference"]) == (f"'{FORMULA}", f"'@{FORMULA}")
    assert row["delta"] < 0
