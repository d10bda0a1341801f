import jsonschema

from tests.shop import FEBRUARY, JANUARY, MARCH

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
