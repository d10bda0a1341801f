import jsonschema

from tests.client import label_body
from tests.shop import FEBRUARY, JANUARY, MARCH, csv

MONTHS = (JANUARY, FEBRUARY, MARCH)


def backtest(api, body, **more):
    return api.wait(f"backtests/{api.create('backtests', body | more)['backtest_id']}")


def succeeded(api, body, **more):
    done = backtest(api, body, **more)
    assert done["status"] == "succeeded", done
    return done


def follows_the_schema(api, answer):
    openapi = api.get("openapi.json")
    content = openapi["paths"]["/v1/backtests/{id}"]["get"]["responses"]["200"]["content"]
    schema = content["application/json"]["schema"] | {"components": openapi["components"]}
    jsonschema.Draft202012Validator(schema).validate(answer)
    return True


def sliced_label(api, outcomes):
    source_id = api.source()
    api.add_file(source_id, csv(outcomes))
    label = label_body(source_id)
    label["source"]["slice_columns"] = ["region"]
    return api.create("labels", label)["label_id"]
