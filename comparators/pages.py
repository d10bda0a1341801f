"""The pages of comparators, and what those of models share with them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django import forms

from comparators.declarations import ComparatorMapping, NewComparator
from comparators.models import Comparator, ScoreFile
from comparators.services import lasting_options, register_comparator
from tessera_core.datasets.pages.mapping import (
    SAMPLE_TEMPLATE,
    DropPage,
    MappingPage,
    Preview,
    entity_type_field,
    time_options,
)
from tessera_core.declarations import fields_of
from tessera_core.pages import fields
from tessera_core.pages.base import RecordPage
from tessera_core.pages.forms import Section, flattened
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import below, of_record, scoped
from tessera_core.uploads.unpacking import stem_of

BY_STATUS = Filter.by("status", ScoreFile.Status.values)


def score_columns(
    sample: Preview, prefix: str = "", *, needs_score: bool = True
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


def score_options(sample: Preview, prefix: str = "") -> dict[str, forms.Field]:
    return time_options(prefix) | {
        f"{prefix}options.as_of_value": fields.moment("All scored at", "For a file with no times."),
        f"{prefix}options.as_of_until": fields.text(
            "Set aside scores after",
            "A time, or `last_target` for each entity's own. For a history that runs on.",
            example="last_target",
        ),
        f"{prefix}options.as_of_grace_hours": fields.whole(
            "Hours that a row may be late",
            "If it uses only what was known at the target's time. With 0, older scores stand in "
            "for late ones.",
            min_value=0,
        ),
        f"{prefix}options.confidence_in": sample.column(
            "The score is the confidence in", "A predicted class. The two are turned into a chance."
        ),
        f"{prefix}options.positive_value": fields.text(
            "The positive class", "Of the predicted class, unless it is 1, true or yes."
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
    """`?like=` names a score file to start from, and `?remedy.NEED=` picks among its remedies."""

    button = "Register"

    @cached_property
    def earlier(self) -> ScoreFile | None:
        like = self.request.GET.get("like")
        return self.actor.get(ScoreFile.objects.all(), like) if like else None

    @cached_property
    def inherited(self) -> dict[str, Any]:
        """The earlier file's options that hold for this one."""
        if not self.earlier:
            return {}
        is_same_file = self.earlier.upload_id == self.record.id
        return self.earlier.options if is_same_file else lasting_options(self.earlier.options)

    @cached_property
    def remedies(self) -> list[dict[str, Any]]:
        needs = self.earlier.remedies_by_need if self.earlier else {}
        return [
            remedy
            for need, choices in needs.items()
            for place, remedy in enumerate(choices)
            if self.request.GET.get(f"remedy.{need}") == str(place)
        ]

    def sections(self) -> Sequence[Section]:
        sample = self.sample
        shown, folded = self.columns(sample), score_options(sample)
        for path, note in self._notes().items():
            if asked := shown.get(path) or folded.pop(path, None):
                asked.help_text, shown[path] = note, asked
        names = {
            "name": fields.text("Name", "As reports will call it.", required=True),
            "entity_type": entity_type_field("Left empty, deletions of any type apply to it."),
        }
        return [
            Section("Columns", shown, "", folded, SAMPLE_TEMPLATE, sample),
            Section("About it", names | self.more_fields()),
        ]

    def _notes(self) -> dict[str, str]:
        """On the fields that need the user's eye, which are therefore not folded away."""
        notes = {
            _path_of(name): f"The earlier file had {_in_short(value)}. Give this file's own."
            for name, value in (self.earlier.options if self.earlier else {}).items()
            if name not in self.inherited
        }
        for remedy in self.remedies:
            caution = " This is only an example: put in the true value." * remedy["is_example"]
            notes |= {_path_of(name): f"{remedy['words']}.{caution}" for name in remedy["settings"]}
        return notes

    def columns(self, sample: Preview) -> dict[str, forms.Field]:
        return score_columns(sample)

    def more_fields(self) -> dict[str, forms.Field]:
        return {}

    def initial(self) -> dict[str, Any]:
        if not self.earlier:
            proposed = self.sample.proposals("entity_id", "as_of", "score")
            name = stem_of(self.record.file_name)
            return flattened({"name": name, "column_mapping": proposed})
        kept = {n: getattr(self.earlier, n) for n in ("name", "entity_type", "column_mapping")}
        mended = {_path_of(n): v for each in self.remedies for n, v in each["settings"].items()}
        return flattened(kept | {"options": self.inherited}) | mended

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        return super().body(values) | {"upload_id": self.record.id}


def _path_of(setting: str) -> str:
    return f"{'column_mapping' if setting in fields_of(ComparatorMapping) else 'options'}.{setting}"


def _in_short(value: Any) -> str:
    return str(value).replace(".000000Z", "Z")


class ComparatorList(ListPage):
    section = "comparators"
    template = "comparators/list.html"
    about = "The scores in use today, which a model has to beat."
    add = "Add a comparator"
    queryset = Comparator.objects.all()
    filters = [BY_STATUS]


class ComparatorPage(RecordPage):
    section = "comparators"
    template = "comparators/detail.html"
    waiting = "Checking every row of the file."
    queryset = Comparator.objects.select_related("job", "upload")


class AddComparator(DropScores):
    section = "comparators"
    title = "Add a comparator"
    leads_to = "cmp-register"


class RegisterComparator(RegisterScores):
    section = "comparators"
    title = "Add a comparator"
    declaration = NewComparator

    def submit(self, **body: Any) -> Comparator:
        return register_comparator(self.actor, **body)


pages = [
    scoped("comparators", ComparatorList),
    scoped("comparators/new", AddComparator),
    below("uploads", "comparator", RegisterComparator, name="cmp-register"),
    *of_record("comparators", "cmp", ComparatorPage),
]
