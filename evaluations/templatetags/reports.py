"""The report's wording and charts, for templates."""

import json
from typing import Any

from django import template

from evaluations.pages.worth import WorthCharts, slice_columns
from evaluations.report import wording
from evaluations.report.worth import LabelWorth
from tessera_core.pages.charts import plain
from tessera_core.wording import duration, explain, figures, share

register = template.Library()
register.filter("duration", duration)
register.filter("explain", explain)
register.filter("gate_sentence", wording.gate_sentence)
register.filter("masked", wording.masked_in_words)
register.filter("plain", plain)
register.filter("share_of", share)
register.filter("weights", wording.weights_in_words)
register.simple_tag(slice_columns)
register.simple_tag(figures, name="figures")


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value, indent=2)


@register.filter
def charts(label: LabelWorth) -> WorthCharts:
    return WorthCharts(label)
