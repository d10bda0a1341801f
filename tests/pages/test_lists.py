import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from evaluations.models import Evaluation
from tessera_core.pages.base import TITLES
from tessera_core.projects.ids import new_id
from tests.pages.member import words
from tests.shop import csv


def copies(report_id, count):
    evaluation = Evaluation.objects.get(id=report_id)
    files = list(evaluation.target_files.all())
    for _ in range(count):
        evaluation.id, evaluation.job = new_id("rpt"), None
        evaluation.save(force_insert=True)
        evaluation.target_files.set(files)


def listed(response):
    return re.findall(r'href="/reports/(\w+)"', response.text)


def test_more_records_take_no_more_queries(api, shop, ana):
    def grow():
        body = shop.prepare(api, shop.scores(1), model=shop.scores(2))
        files = {"labels": shop.outcomes(), "model": shop.scores(2)}
        bakeoff = {part: {"upload_id": api.upload(csv(each))} for part, each in files.items()}
        api.create("bakeoffs", bakeoff | {"comparators": [bakeoff["model"]]})
        api.wait(f"deletions/{api.create('entities/device/1:delete')['deletion_id']}")
        return api.evaluate(**body)

    def queries():
        counts = {}
        for path in paths:
            with CaptureQueriesContext(connection) as captured:
                ana.open(path)
            counts[path] = len(captured)
        return counts

    first = grow()
    paths = [
        ana.home,
        *(name for name in TITLES if name != "overview"),
        f"/reports/{first['report_id']}",
        f"/protocols/{first['protocol_id']}",
        f"/models/{first['model_id']}",
    ]
    ana.open()
    before = queries()
    grow()
    copies(first["report_id"], 40)
    assert queries() == before
    assert max(before.values()) <= 12
    assert "model evaluations have been graded" in words(ana.open(paths[-3]))


def test_paging_shows_each_record_once_and_keeps_the_search(api, shop, ana):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(4))
    copies(api.evaluate(**body)["report_id"], 59)
    del body["model_id"]
    baseline = api.evaluate(**body)["report_id"]

    seen, query = [], "?q=NEW+test"
    while query:
        page = ana.open(f"evaluations{query}")
        seen += listed(page)
        older = re.search(r'rel="next" href="([^"]+)"', page.text)
        query = older and older[1].replace("&amp;", "&")
    graded = Evaluation.objects.exclude(id=baseline).values_list("id", flat=True)
    assert sorted(seen) == sorted(graded)
    assert listed(ana.open("evaluations?verdict=baseline")) == [baseline]
    assert listed(ana.open(f"evaluations?q={baseline}&page=nonsense&status=other")) == [baseline]
    assert "Nothing matches" in words(ana.open("evaluations?q=%25"))
    assert ana.client.get(f"{ana.home}/evaluations?q=%00").status_code == 400
    assert "outcome" in words(ana.open("datasets?q=outc")).partition("Created")[2]
