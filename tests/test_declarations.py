"""A field that is declared once is known to every interface."""

import subprocess
import sys
from typing import Annotated, Literal, Required, TypedDict, get_args

import pytest
from rest_framework.exceptions import ValidationError

from protocols.models import Protocol
from protocols.pages.terms import list_section
from protocols.terms import ProtocolTerms, SharedTerms
from tessera.cli import main
from tessera.cli.bakeoff_request import flag_name
from tessera_core.canonical import fingerprint
from tessera_core.datasets.declarations import NewSource, NewUpload
from tessera_core.datasets.models import Source
from tessera_core.declarations import (
    CellValue,
    Field,
    Instant,
    defaults_of,
    fields_of,
    titled_fields,
    validates,
)
from tessera_core.uploads.models import Upload
from tessera_core.web.envelope import field_faults
from tessera_core.web.serializers import validated

Short = Annotated[str, Field("Inner.", most=3)]


class Circle(TypedDict):
    kind: Literal["circle"]
    radius: Annotated[float, Field(least=0)]


class Point(TypedDict):
    kind: Literal["point"]


class Drawing(TypedDict, total=False):
    name: Required[Annotated[Short, Field("Outer.", sent_as="title")]]
    copies: Annotated[int, Field(default=1, least=1)]
    at: Instant | Literal["now"]
    tags: list[Short]
    cell: CellValue
    sizes: Annotated[dict[Short, int], Field(least=1, most=2)]
    shapes: Annotated[list[Circle | Point], Field(may_repeat=True, may_be_single=True)]


@validates(Drawing)
def _has_room(drawing):
    if drawing["copies"] > 5 and "sizes" in drawing:
        raise ValueError("Too many.")


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({}, {}),
        ({"at": "now"}, {"at": "now"}),
        ({"at": "2026-03-01T01:00:00+01:00"}, {"at": "2026-03-01T00:00:00.000000Z"}),
        ({"shapes": {"kind": "point"}}, {"shapes": [{"kind": "point"}]}),
        *(({"cell": each}, {"cell": each}) for each in (1, 1.0, True, "1")),
    ],
)
def test_a_request_keeps_its_values_and_gains_its_defaults(given, kept):
    # As text, since 1, 1.0 and True are equal.
    assert repr(validated(Drawing, {"title": "a", **given})) == repr(
        {"name": "a", "copies": 1, **kept}
    )


@pytest.mark.parametrize(
    ("given", "field", "reason"),
    [
        ({"name": "a"}, "name", "unknown_field"),
        ({"title": "long"}, "title", "invalid_value"),
        ({"title": 1}, "title", "invalid_value"),
        ({"copies": "2"}, "copies", "invalid_value"),
        ({"copies": 0}, "copies", "invalid_value"),
        ({"at": "2026-03-01"}, "at", "invalid_value"),
        ({"tags": ["a", "a"]}, "tags", "invalid_value"),
        ({"tags": ["a", "long"]}, "tags[1]", "invalid_value"),
        ({"cell": 10**16}, "cell", "invalid_value"),
        ({"cell": [1]}, "cell", "invalid_value"),
        ({"sizes": {}}, "sizes", "invalid_value"),
        ({"sizes": {"long": 1}}, "sizes", "invalid_value"),
        ({"sizes": {"a": 1, "b": 1, "c": 1}}, "sizes", "invalid_value"),
        ({"shapes": [{"kind": "square"}]}, "shapes[0]", "invalid_value"),
        ({"shapes": [{"kind": "circle"}]}, "shapes[0].radius", "missing_field"),
        ({"copies": 6, "sizes": {"a": 1}}, "", "invalid_value"),
    ],
)
def test_a_fault_is_named_by_its_path(given, field, reason):
    with pytest.raises(ValidationError) as refused:
        validated(Drawing, {"title": "a", **given})
    assert [(e["field"], e["reason"]) for e in field_faults(refused.value)] == [(field, reason)]


def test_the_outer_annotation_holds_and_the_inner_one_fills_in():
    said = fields_of(Drawing)["name"].field
    assert (said.about, said.most) == ("Outer.", 3)
    assert defaults_of(Drawing) == {"copies": 1, "tags": [], "sizes": {}, "shapes": []}


def test_a_term_with_a_title_has_a_form_field_and_a_flag():
    paths = [path for path, _ in titled_fields(SharedTerms)]
    assert {"banding_policy.list_size", "min_coverage"} < set(paths)
    section = list_section()
    assert set(paths) <= {*section.fields, *section.folded}
    for command in ("bakeoff", "backtest"):
        flags = {each.opts[0] for each in main.commands[command].params}
        assert {flag_name(path.split(".")[-1]) for path in paths} <= flags


def test_a_protocol_keeps_its_fingerprint_and_takes_the_default_of_a_later_term():
    first_terms = {
        "metrics": ["brier", "auc"],
        "reference_checks": [],
        "gating_labels": ["lbl_a"],
        "margins": {"auc": 0.0},
        "banding_policy": {"bands": [{"band": "all", "top_fraction": 1.0}]},
        "min_coverage": 0.5,
    }
    about = {"provenance": "production", "comparator_ids": []}
    protocol = Protocol(**about, label_ids=["lbl_a"], declared_terms=first_terms)
    assert set(protocol.terms) == set(fields_of(ProtocolTerms)) - {"value_model"}
    assert protocol.fingerprint_of_terms() == fingerprint(
        about | first_terms | {"labels": ["lbl_a"], "metrics": ["auc", "brier"], "margins": {}}
    )


def test_requests_offer_the_choices_that_records_hold():
    assert list(get_args(fields_of(NewUpload)["format"].type)) == Upload.Format.values
    assert list(get_args(fields_of(NewSource)["kind"].type)) == Source.Kind.values


def test_the_declarations_and_the_client_need_no_django_or_polars():
    program = (
        "import sys; from tessera import Client, File; import tessera.cli; "
        "print(sorted({'django', 'rest_framework', 'polars', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
