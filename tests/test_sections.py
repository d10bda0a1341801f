"""Every format renders any section."""

from django.template.loader import render_to_string

from tessera.cli.printing import print_sections
from tessera_core.sections import (
    Cell,
    ReportSection,
    Shown,
    TextTable,
    csv_rows,
    markdown,
    plain_text,
    select,
)

TABLE = TextTable(["Scores", "Gap"], [[Cell("<a|b>", style="code"), Cell("0.5", ("0.4", "0.6"))]])
SECTION = ReportSection("Drift", ["It holds."], [TABLE], ["Mind it."], about="churn")


def test_in_markdown_a_name_is_code_and_cannot_end_its_cell():
    assert markdown([SECTION]).split("\n\n") == [
        "### Drift (churn)",
        "It holds.",
        "| Scores | Gap |\n| --- | --- |\n| `<a\\|b>` | 0.5 [0.4, 0.6] |",
        "- Mind it.",
    ]


def test_the_terminal_and_a_log_have_every_part(capsys):
    print_sections([SECTION])
    for shown in (capsys.readouterr().out, plain_text([SECTION])):
        for words in ("Drift (churn)", "It holds.", "<a|b>", "0.5 [0.4, 0.6]", "Note: Mind it."):
            assert words in shown


def test_a_page_needs_no_template_of_its_own():
    html = render_to_string("sections/all.html", {"sections": [SECTION]})
    for words in ("<h2>Drift", "on churn", "It holds.", "&lt;a|b&gt;", "0.4 to 0.6", "Mind it."):
        assert words in html


def test_a_csv_has_the_unrounded_records_or_else_the_text():
    exact = ReportSection(tables=[TABLE], records=[{"gap": 0.512}])
    assert list(csv_rows([exact, SECTION])) == [
        {"gap": 0.512},
        {"section": "Drift (churn)", "text": "It holds."},
        {"section": "Drift (churn)", "text": "Mind it."},
        {"section": "Drift (churn)", "Scores": "<a|b>", "Gap": "0.5 [0.4, 0.6]"},
    ]


def test_only_what_is_wanted_is_built_and_details_are_the_tables_alone():
    unwanted = (1 / 0 for _ in "x"), Shown.CSV
    at_length = [SECTION], Shown.PAGE | Shown.DETAILS
    assert select(Shown.TERMINAL, unwanted, at_length) == []
    assert select(Shown.PAGE, unwanted, at_length) == [SECTION]
    assert select(Shown.TERMINAL | Shown.DETAILS, at_length) == [ReportSection(tables=[TABLE])]
