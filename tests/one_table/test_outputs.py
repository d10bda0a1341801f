"""An outcome in a notebook, in a pull request, in CI and in MLflow."""

import pickle
import re
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import polars as pl
import pytest
from markdown_it import MarkdownIt

import tessera
from tests import command
from tests.manual import ROOT
from tests.one_table.support import ASKED, criterion, ids, table
from tests.shop import MARCH

HOSTILE = "<img src=x>|[a](http://b.example) **c** @team `d\x1b"


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = {}
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.found[tag] = dict(attrs)


def test_an_outcome_is_short_as_text_drawn_in_a_cell_and_a_frame_of_the_kind_given():
    rows = table().rename({"lgbm": HOSTILE})
    outcome = tessera.bakeoff(rows.to_pandas(), **ASKED | {"model": [HOSTILE, "logit"]})
    assert len(repr(outcome)) < 400
    cell = Tags(outcome._repr_html_()).found
    page = Tags(cell["iframe"]["srcdoc"]).found
    assert ("svg" in page, "img" in page | cell) == (True, False)
    frame = outcome.to_frame()
    assert isinstance(frame, pd.DataFrame)
    assert frame["model"].tolist() == [each.model for each in outcome.leaderboard]
    assert frame.loc[0, ["delta_low", "delta_high"]].tolist() == criterion(outcome).delta_ci95
    assert tessera.bakeoff(table(), **ASKED).to_frame()["decision"].to_list() == ["PASS"]
    assert pickle.loads(pickle.dumps(outcome)).client is None


@pytest.mark.parametrize("action", ["bakeoff", "backtest"])
def test_markdown_and_junit_keep_names_as_text_and_fail_what_does_not_pass(action):
    times = pl.Series([MARCH, "2026-04-01T00:00:00Z"] * 300)
    rows = table().with_columns(customer_id=ids(600, 2), as_of=times, logit=pl.col("lgbm").round(2))
    rows.rename({"lgbm": HOSTILE}).write_csv("t.csv")
    files = f"--table t.csv --label churned --model '{HOSTILE}' --against today --against logit"
    assert command.tessera(f"{action} {files} --markdown r.md --junit r.xml").code == 3
    shown = (
        MarkdownIt("commonmark", {"html": True}).enable("table").render(Path("r.md").read_text())
    )
    assert {"table", "code"} <= set(Tags(shown).found)
    assert not {"img", "a", "strong"} & set(Tags(shown).found)
    assert "Not proven" in shown
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    [failed] = suite.findall("testcase[failure]")
    assert failed.get("classname") == "against logit"


@pytest.mark.slow
def test_one_call_logs_it_to_mlflow(tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    rows = table().rename({"today": "../today's (v2)", "lgbm": "lr=0.1", "logit": "lr=0,1"})
    asked = ASKED | {"model": ["lr=0.1", "lr=0,1"], "against": "../today's (v2)"}
    outcome = tessera.bakeoff(rows, **asked)
    with mlflow.start_run() as active:
        assert outcome.log_to_mlflow() == active.info.run_id
        assert mlflow.active_run()
    assert outcome.log_to_mlflow(active.info.run_id) == active.info.run_id
    run = mlflow.get_run(outcome.log_to_mlflow())
    assert (run.info.status, run.data.tags["tessera.overall"]) == ("FINISHED", "pass")
    aucs = [each for key, each in sorted(run.data.metrics.items()) if re.match(".*/lr.*/auc$", key)]
    assert sorted(aucs) == sorted(each.value.value for each in outcome.leaderboard)
    assert criterion(outcome).delta_ci95[0] in run.data.metrics.values()
    stored = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/tessera/{outcome.report_id}.json")
    assert stored == outcome.evaluation["report"]


@pytest.mark.parametrize("is_local", [True, False])
def test_every_step_to_a_delivered_list_is_a_method(python, is_local):
    client = tessera.connect() if is_local else python
    rows = table(1200).with_columns(customer_id=ids(1200))
    mapping, kind = {"entity_id": "customer_id"}, {"entity_type": "customer"}
    source = client.create_source(rows, name="s", kind="table", column_mapping=mapping, **kind)
    definition = {
        "kind": "label_table",
        "source_id": source["source_id"],
        "entity_id_column": "customer_id",
        "observed_at_value": MARCH,
        "value_column": "churned",
        "feature_columns": ["today"],
    }
    label_id = client.define_label(name="churned", task="binary", source=definition, **kind)[
        "label_id"
    ]

    def scores(column):
        columns = mapping | {"score": column}
        return {"name": column, "column_mapping": columns, "options": {"as_of_value": MARCH}}

    protocol = client.declare_protocol(
        name="p",
        provenance="production",
        labels=[label_id],
        metrics=["auc"],
        comparator_ids=[client.register_comparator(rows, **scores("today"))["comparator_id"]],
    )
    half = {"method": "entity_hash", "train": 0.5, "val": 0, "test": 0.5}
    dataset = client.build_dataset(labels=[label_id], split=half, **kind)
    tested = pl.read_csv(BytesIO(client.targets(dataset["dataset_id"], "test")))
    given = {"protocol_id": protocol["protocol_id"], "dataset_id": dataset["dataset_id"]}
    assert client.evaluate(**given).overall == "bar_only"
    model = client.register_model(rows, **scores("lgbm"))
    outcome = client.evaluate(**given, model_id=model["model_id"])
    assert outcome.report.evaluation_basis.labels[0].n_targets == tested.height
    assert client.promote(outcome.report_id)["promoted"]
    delivery = client.deliver(outcome.report_id, as_of=MARCH, scores=rows.head(900))
    ranked = pl.read_csv(BytesIO(client.delivered(delivery["delivery_id"])))
    assert ranked["score"].to_list() == rows["lgbm"].head(900).sort(descending=True).to_list()
    assert len(list(client.records("evaluations", page_size="1"))) == 2


@pytest.mark.slow
def test_the_example_notebook_runs_and_leaves_its_host_as_it_was(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    for name in ("DJANGO_SETTINGS_MODULE", "DJANGO_ALLOW_ASYNC_UNSAFE", "TESSERA_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    notebook = nbformat.read(ROOT / "examples/one-table.ipynb", 4)
    host = "import logging, time; print(time.tzname[0], logging.root.handlers)"
    notebook.cells.append(nbformat.v4.new_code_cell(host))
    nbclient.NotebookClient(notebook).execute()
    *_, verdict, _, _, steps, host = (c.outputs for c in notebook.cells if c.cell_type == "code")
    assert verdict[0].data["text/plain"].startswith("Proven better. gbdt beats recency on auc.")
    assert "<svg" in verdict[0].data["text/html"]
    assert steps[-1].text.endswith("verified\n")
    assert host[0].text == "JST []\n"
    assert (tmp_path / "tessera-data/tessera.sqlite3").exists()
