"""The form that registers a score file."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from django import forms

from comparators.models import ScoreFile
from foundation.datasets.pages.mapping import (
    SAMPLE_TEMPLATE,
    DropPage,
    MappingPage,
    Sample,
    entity_type_field,
    time_options,
)
from foundation.pages import fields
from foundation.pages.forms import Section, flattened


def score_columns(
    sample: Sample, prefix: str = "", *, needs_score: bool = True
) -> dict[str, forms.Field]:
    return {
        f"{prefix}column_mapping.entity_id": sample.column("Entity id", required=True),
        f"{prefix}column_mapping.score": sample.column(
            "Score", "Higher means more likely, or more.", required=needs_score
        ),
        f"{prefix}column_mapping.as_of": sample.column(
            "Scored at", "With no such column, give one time under More options."
        ),
    }


def score_options(prefix: str = "") -> dict[str, forms.Field]:
    return time_options(prefix) | {
        f"{prefix}options.as_of_value": fields.moment("All scored at", "For a file with no times."),
        f"{prefix}options.as_of_until": fields.text(
            "Set aside scores after",
            "A time, or `last_target` for each entity's own. For a history that runs on.",
            example="last_target",
        ),
        f"{prefix}options.score_transform": fields.one_of(
            "Direction",
            {"none": "Right as it is", "complement": "One minus the score", "negate": "Negated"},
            "For scores that run the other way.",
            blank="Not declared",
        ),
        f"{prefix}options.missing_scores": fields.one_of(
            "Empty scores", {"uncovered": "Count as not covered"}, blank="Are faults"
        ),
        f"{prefix}options.score_map": fields.lines(
            "Scores for words", "A line for each, such as `High = 0.9`.", read=fields.named_numbers
        ),
    }


class DropScores(DropPage):
    file_about = "A row for each entity and time: its id, the score, and when that was computed."


class RegisterScores(MappingPage):
    """`?like=` names a score file whose columns and options to start from."""

    button = "Register"

    def sections(self) -> Sequence[Section]:
        sample = self.sample
        names = {
            "name": fields.text("Name", "As reports will call it.", required=True),
            "entity_type": entity_type_field("Left empty, deletions of any type apply to it."),
        }
        return [
            Section("Columns", self.columns(sample), "", score_options(), SAMPLE_TEMPLATE, sample),
            Section("About it", names | self.more_fields()),
        ]

    def columns(self, sample: Sample) -> dict[str, forms.Field]:
        return score_columns(sample)

    def more_fields(self) -> dict[str, forms.Field]:
        return {}

    def initial(self) -> dict[str, Any]:
        if like := self.request.GET.get("like"):
            earlier = self.actor.get(ScoreFile.objects.all(), like)
            kept = ("name", "entity_type", "column_mapping", "options")
            return flattened({name: getattr(earlier, name) for name in kept})
        proposed = self.sample.proposals("entity_id", "as_of", "score")
        return flattened({"name": PurePath(self.record.file_name).stem, "column_mapping": proposed})

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        return super().body(values) | {"upload_id": self.record.id}
