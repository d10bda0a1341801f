"""`tessera bakeoff` on invented data, in the shapes that real tools write."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tessera_core.datasets.models import Dataset, Source
from tessera_core.datasets.snapshots import Snapshot
from tests.command import tessera
from tests.orders import day, orders
from tests.roles.support import People, aucs_in, shuffled, worded

people = People()
GOOD, OTHER, SAID, SURE = people.good, people.other, people.said, people.sure
AUCS = pytest.approx((roc_auc_score(people.y, GOOD), roc_auc_score(people.y, people.weak)))
TODAY = people.table(score=people.weak)
YES_OR_NO = worded(SAID, "Yes", "No")
ROWS = np.arange(1, people.count + 1)

SCORES = {
    "h2o": {"predict": SAID, "p0": OTHER, "p1": GOOD},
    "h2o_named_classes": {"predict": YES_OR_NO, "No": OTHER, "Yes": GOOD},
    "sas": people.features()
    | {
        "BAD": people.y,
        "I_BAD": SAID,
        "P_BAD1": GOOD,
        "P_BAD0": OTHER,
        "_WARN_": [None] * people.count,
        "EM_EVENTPROBABILITY": GOOD,
        "EM_PROBABILITY": SURE,
        "EM_CLASSIFICATION": SAID,
    },
    "datarobot": {
        "churned_1.0_PREDICTION": GOOD,
        "churned_0.0_PREDICTION": OTHER,
        "churned_PREDICTION": SAID * 1.0,
        "THRESHOLD": [0.5] * people.count,
        "POSITIVE_CLASS": [1.0] * people.count,
        "prediction_status": ["OK"] * people.count,
    },
    "azure_ml": people.features()
    | {"churned": people.y, "Scored Labels": SAID, "Scored Probabilities": GOOD},
    "bigquery_ml_unnested": people.features() | {"predicted_churned": SAID, "prob": GOOD},
    "knime": people.features()
    | {
        "row ID": [f"Row{n - 1}" for n in ROWS],
        "P (Churn=No)": OTHER,
        "P (Churn=Yes)": GOOD,
        "Prediction (Churn)": YES_OR_NO,
    },
    "tidymodels": {".pred_class": YES_OR_NO, ".pred_No": OTHER, ".pred_Yes": GOOD},
    "vertex": {"churned_0_scores": OTHER, "churned_1_scores": GOOD},
    "spss": {"$L-churned": SAID, "$LC-churned": SURE, "$LP-0": OTHER, "$LP-1": GOOD},
    "kaggle": {"churned": GOOD},
}


def write(name, table):
    if isinstance(table, str):
        Path(f"{name}.csv").write_text(table)
    elif any(kind.is_nested() for kind in table.dtypes):
        table.write_parquet(f"{name}.parquet")
        return f"{name}.parquet"
    else:
        table.write_csv(f"{name}.csv")
    return f"{name}.csv"


def command(**files):
    files = {"labels": people.labels(), "new": TODAY, "old": TODAY} | files
    paths = [write(name, table) for name, table in files.items()]
    return "bakeoff --json --labels {} --model {} --against {}".format(*paths)


def aucs(line):
    ran = tessera(line)
    assert ran.code in (0, 1), ran.err
    return aucs_in(ran.json["report"])


@pytest.mark.parametrize("tool", SCORES)
def test_a_tools_scores_need_no_option(tool):
    assert aucs(command(new=shuffled(people.table(**SCORES[tool])))) == AUCS


@pytest.mark.parametrize(
    "columns",
    [
        pytest.param(people.features() | {"Label": SAID, "Score": SURE}, id="pycaret_2"),
        pytest.param(
            people.features() | {"prediction_label": SAID, "prediction_score": SURE}, id="pycaret_3"
        ),
        pytest.param(
            {
                "predicted_label": SAID,
                "probability": SURE,
                "probabilities": [json.dumps([1 - each, each]) for each in GOOD],
                "labels": ["['0', '1']"] * people.count,
            },
            id="sagemaker_autopilot",
        ),
    ],
)
def test_a_confidence_in_the_predicted_class_gives_no_win_until_it_is_a_chance(columns):
    line = command(old=people.table(**columns))
    doubted = tessera(line)
    assert doubted.json["report"]["verdict"]["criteria"][0]["reason"] == "score_is_confidence"
    assert aucs(f"{line} {doubted.remedies[0][0]}")[::-1] == AUCS


def test_weka_numbers_its_classes_and_gives_a_confidence():
    old = people.table(
        **{"inst#": ROWS},
        actual=worded(people.y, "2:yes", "1:no"),
        predicted=worded(SAID, "2:yes", "1:no"),
        error=worded(people.y != SAID, "+", None),
        prediction=SURE,
    )
    line = command(old=old)
    doubted = tessera(line)
    assert doubted.code == 3
    assert aucs(f"{line} {doubted.remedies[0][0].replace('CLASS', '2:yes')}")[::-1] == AUCS


def caret(chance):
    return pl.DataFrame(
        {
            "pred": worded(chance >= 0.5, "left", "stayed"),
            "obs": worded(people.y, "left", "stayed"),
            "left": chance,
            "stayed": 1 - chance,
            "rowIndex": ROWS,
            "mtry": [3] * people.count,
            "Resample": [f"Fold{n % 5 + 1}" for n in ROWS],
        }
    ).sort("Resample")


def mlr3(chance):
    return pl.DataFrame(
        {
            "row_ids": ROWS,
            "truth": worded(people.y, "left", "stayed"),
            "response": worded(chance >= 0.5, "left", "stayed"),
            "prob.left": chance,
            "prob.stayed": 1 - chance,
        }
    )


@pytest.mark.parametrize("tool", [caret, mlr3])
def test_resampled_predictions_need_only_the_positive_class(tool):
    def as_r_writes(table):
        return table.with_row_index("", offset=1).write_csv(quote_style="non_numeric")

    new, old = as_r_writes(tool(GOOD)), as_r_writes(shuffled(tool(people.weak)))
    line = command(labels=new, new=new, old=old)
    remedies = tessera(line).remedies
    assert remedies == [[f"--set labels.positive_value={each}" for each in ("left", "stayed")]]
    assert aucs(f"{line} {remedies[0][0]}") == AUCS


def test_kaggle_entries_keep_the_ids_and_the_outcomes_name():
    def entry(values):
        return pl.DataFrame({"id": ROWS + 165_033, "Exited": values})

    line = command(labels=entry(people.y), new=entry(GOOD), old=shuffled(entry(people.weak)))
    assert aucs(line) == AUCS


def test_sparks_predicted_class_does_not_stand_in_for_its_vector():
    vectors = [f"[{1 - each},{each}]" for each in GOOD]
    old = people.table(rawPrediction=vectors, probability=vectors, prediction=SAID * 1.0)
    refusal = " ".join(tessera(command(old=old)).err.split())
    assert "Export the positive class's chance as a column of its own" in refusal


def test_bigquery_mls_predicted_class_does_not_stand_in_for_its_nested_chances():
    chances = [[{"label": 1, "prob": each}, {"label": 0, "prob": 1 - each}] for each in GOOD]
    old = people.table(predicted_churned=SAID, predicted_churned_probs=chances)
    refusal = " ".join(tessera(command(old=old)).err.split())
    assert '"predicted_churned" is only the predicted class' in refusal


def test_sagemakers_batch_output_is_refused_for_its_missing_header():
    old = people.table(score=GOOD).write_csv(include_header=False)
    refusal = " ".join(tessera(command(old=old)).err.split())
    assert "header" in refusal
    assert people.ids[0] not in refusal


def test_a_salesforce_report_is_joined_by_its_account():
    report = people.table(
        "Account ID",
        **{
            "Account Name": [f"Shop {n}" for n in ROWS],
            "Billing Zip/Postal Code": 10_000 + 7 * ROWS,
            "Created Date": ["3/1/2021"] * people.count,
            "Churn Risk": people.weak,
        },
    )
    old = report.write_csv(quote_style="always")
    model = people.table(score=GOOD)
    assert aucs(command(new=model, old=old)) == AUCS


ORDERS = (
    orders(0, customers=300, rows=1500)
    .select("customer_id", "occurred_at", pl.col("amount").abs())
    .with_row_index("order", offset=536_365)
)
LINES = ORDERS.join(pl.DataFrame({"line": [1, 2, 3]}), how="cross").filter(
    pl.col("line") <= 1 + pl.col("order") % 3
)


def mapping_of(events, flags=""):
    """The columns that are chosen, which must count each order once."""
    days = f"--return-days 10 --at {day(40).isoformat()}"
    ran = tessera(f"bakeoff --events {write('events', events)} {days} {flags}")
    assert ran.code == 0, ran.err
    counts = Snapshot(Dataset.objects.get()).all_features["event_count_all"]
    earlier = ORDERS.filter(pl.col("occurred_at") < day(40))
    assert sorted(counts) == sorted(earlier["customer_id"].value_counts()["count"])
    return Source.objects.get().column_mapping


def test_online_retail_has_lines_codes_and_no_total():
    events = LINES.select(
        InvoiceNo="order",
        StockCode=pl.when(pl.col("order") % 97 == 0)
        .then(pl.lit("85123A"))
        .otherwise(pl.lit("71053")),
        Description=pl.lit("WHITE METAL LANTERN"),
        Quantity="line",
        InvoiceDate=pl.col("occurred_at").dt.strftime("%-m/%-d/%Y %-H:%M"),
        UnitPrice="amount",
        CustomerID=pl.col("customer_id").str.strip_prefix("c-").cast(pl.Float64) + 12_346,
        Country=pl.lit("United Kingdom"),
    )
    assert mapping_of(events, "--timezone UTC") == {
        "entity_id": "CustomerID",
        "occurred_at": "InvoiceDate",
        "event_id": "InvoiceNo",
        "values": ["Quantity*UnitPrice", "Quantity", "UnitPrice"],
    }


def test_shopify_gives_an_orders_own_columns_on_its_first_line():
    def on_first_line(value):
        return pl.when(pl.col("line") == 1).then(value)

    time = pl.col("occurred_at").dt.strftime("%Y-%m-%d %H:%M:%S +0000")
    events = LINES.select(
        **{
            "Name": "#" + pl.col("order").cast(pl.String),
            "Email": pl.col("customer_id") + "@example.com",
            "Financial Status": on_first_line(pl.lit("paid")),
            "Paid at": on_first_line(time),
            "Fulfilled at": on_first_line(time),
            "Total": on_first_line(pl.col("amount")),
            "Created at": time,
            "Lineitem quantity": "line",
            "Lineitem price": "amount",
            "Lineitem sku": 4000 + pl.col("line"),
            "Billing Zip": on_first_line(pl.lit(10115)),
            "Billing Phone": on_first_line(pl.lit(2079460000)),
            "Cancelled at": pl.lit(None, pl.String),
            "Device ID": pl.lit(None, pl.String),
            "Id": on_first_line(pl.col("order").cast(pl.Int64) + 5_000_000_000),
        }
    )
    assert mapping_of(events) == {
        "entity_id": "Email",
        "occurred_at": "Created at",
        "event_id": "Name",
        "values": ["Total", "Lineitem quantity", "Lineitem price"],
    }


def test_stripe_names_its_zone_in_the_header():
    events = ORDERS.select(
        **{
            "id": "ch_" + pl.col("order").cast(pl.String),
            "Created date (UTC)": pl.col("occurred_at").dt.strftime("%Y-%m-%d %H:%M:%S"),
            "Amount": "amount",
            "Currency": pl.lit("usd"),
            "Status": pl.lit("Paid"),
            "Card Last4": 1000 + pl.col("order") % 8999,
            "Customer ID": "customer_id",
            "Customer Email": pl.col("customer_id") + "@example.com",
        }
    )
    assert mapping_of(events) == {
        "entity_id": "Customer ID",
        "occurred_at": "Created date (UTC)",
        "values": ["Amount"],
    }


def test_woocommerce_names_its_columns_for_the_billing_address():
    number = pl.col("customer_id").str.strip_prefix("c-").cast(pl.Int64)
    events = LINES.select(
        **{
            "Order Number": "order",
            "Order Status": pl.lit("Completed"),
            "Order Date": pl.col("occurred_at").dt.strftime("%Y-%m-%d %H:%M:%S"),
            "Postcode (Billing)": 1000 + number,
            "Email (Billing)": pl.col("customer_id") + "@example.com",
            "Phone (Billing)": 5_550_000 + 1_111_111 * number,
            "Item #": "line",
            "Item Cost": "amount",
        }
    )
    assert mapping_of(events, "--timezone UTC") == {
        "entity_id": "Email (Billing)",
        "occurred_at": "Order Date",
        "event_id": "Order Number",
        "values": ["Item Cost"],
    }


def test_olist_gives_each_order_a_new_customer_id():
    events = ORDERS.select(
        order_id="o" + pl.col("order").cast(pl.String),
        customer_id="x" + pl.col("order").cast(pl.String),
        customer_unique_id="customer_id",
        order_purchase_timestamp="occurred_at",
        order_approved_at="occurred_at",
        customer_zip_code_prefix=1000 + 41 * pl.col("customer_id").rank("dense"),
        price="amount",
    )
    line = f"bakeoff --events {write('events', events)} --return-days 10 --at 2026-02-10T00:00:00Z"
    [[person, _]] = tessera(line).remedies
    assert mapping_of(events, person) == {
        "entity_id": "customer_unique_id",
        "occurred_at": "order_purchase_timestamp",
        "values": ["price"],
    }


def test_square_writes_dollars_and_its_fees_below_zero():
    events = ORDERS.select(
        **{
            "Date": pl.col("occurred_at").dt.strftime("%Y-%m-%d"),
            "Time": pl.col("occurred_at").dt.strftime("%H:%M:%S"),
            "Gross Sales": "$" + pl.col("amount").cast(pl.String),
            "Fees": "-$" + (0.1 + pl.col("amount") / 40).round(2).cast(pl.String),
            "Transaction ID": "T" + pl.col("order").cast(pl.String),
            "PAN Suffix": 1000 + pl.col("order") % 8999,
            "Staff ID": "S" + (pl.col("order") % 4).cast(pl.String),
            "Customer ID": "customer_id",
        }
    )
    assert mapping_of(events, "--timezone UTC") == {
        "entity_id": "Customer ID",
        "occurred_at": "Date",
        "values": ["Gross Sales"],
    }
