import hashlib
import json
import lzma
import re
from importlib.resources import files

import httpx
import polars as pl
from polars.testing import assert_frame_equal

from tessera_site.demo import outcomes
from tests.manual import unpack_demo_files
from tests.reference_data import reference_file


def test_the_demo_prints_the_verdict_and_serves_the_report_behind_a_link(installation):
    with installation.serving("demo") as (_, lines):
        printed = " ".join("".join(lines).split())
        assert "Fader and Hardie" in printed
        assert "Not proven. gbdt beats recency" in printed
        assert "G1 passed" in printed
        assert "against bgnbd is undecided (+0.0021" in printed
        assert "but better (+0.0098" in printed
        assert "more entities would likely make it a pass" in printed
        assert "A list of 2,000 by gbdt nets" in printed
        assert "against recency (replay) in the period from 1998-04-01" in printed

        with httpx.Client(follow_redirects=True, trust_env=False) as http:
            page = http.get(lines[-1].strip())
            assert page.url.path.startswith("/reports/rpt_")
            assert "gbdt beats recency" in page.text

            def follow(page, pattern, place=-1):
                return http.get(page.url.join(re.findall(f'href="({pattern})"', page.text)[place]))

            backtest = follow(follow(page, '[^"]*/backtests'), r"/backtests/bkt_\w+")
            assert "where purchases_so_far is 5 or more" in backtest.text
            monitor = follow(follow(page, '[^"]*/monitors'), r"/monitors/mon_\w+").text
            assert monitor.count("1,600 contacted, 400 held back") == 2
            reports = follow(page, '[^"]*/evaluations')
            checked, of_spend = (follow(reports, r"/reports/rpt_\w+", n).text for n in (-2, -1))
            assert "does not beat the linear check and the gbdt check on auc" in checked
            assert "value_capture@10pct" in of_spend
        assert httpx.get(lines[-1].strip(), trust_env=False).status_code == 403


def test_the_outcomes_worked_out_from_the_purchases_are_the_shipped_ones(tmp_path):
    unpack_demo_files(tmp_path)
    table = outcomes((tmp_path / "events.csv").read_bytes())
    shipped = pl.read_csv(
        tmp_path / "labels.csv",
        schema_overrides={name: table.schema[name] for name in table.columns[:4]},
    ).drop("tier_90d")
    tested = table.filter(pl.col("observed_at") >= shipped["observed_at"].min())
    assert_frame_equal(tested.select(shipped.columns), shipped)


def test_the_shipped_files_are_the_reference_files():
    digests = json.loads(reference_file("cdnow/expected.json").read_text())["sha256"]
    shipped = {
        file.name.removesuffix(".xz"): hashlib.sha256(
            lzma.decompress(file.read_bytes())
        ).hexdigest()
        for file in (files("tessera_site.demo") / "cdnow").iterdir()
        if file.name.endswith(".xz")
    }
    assert shipped
    assert shipped.items() <= digests.items()
