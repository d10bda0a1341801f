import pytest
import yaml

from tessera_core.documents import BadDocument, load_document


@pytest.mark.parametrize(
    "text",
    [
        "margins: {auc: 0.45}\nmetrics: [auc]\nmargins: {}",
        "a:\n  - b: {c: 1, c: 2}",
        "a: 1\n'a': 2",
        "1: a\n01: b",
        "1: a\n'1': b",
        "1: a\n1.0: b",
        "yes: a\ntrue: b",
        "~: a\nnull: b",
        "&k a: 1\n*k : 2",
        "<<: {a: 1}\n<<: {b: 2}",
        "<<: {margins: {auc: 0.45}}\nmargins: {}",
        "margins: {}\n<<: &unused {margins: {auc: 0.45}}",
        "<<: [{a: 1}, {a: 2}]",
        "x: &x {a: 1}\ny: &y {a: 2}\nz: {<<: [*x, *y]}",
        '{"a": {"b": 1, "\\u0062": 2}}',
        '{\n\t"a": 1,\n\t"a": 1\n}',
    ],
)
def test_a_repeated_key_is_refused(text):
    with pytest.raises(BadDocument, match="is repeated"):
        load_document(text)


@pytest.mark.parametrize(
    "text",
    [
        "a: {b: 1}\nc: {b: 2.5, d: [no, ~]}",
        "- &x {a: 1, b: 2}\n- &y {<<: *x, a: 3}\n- {<<: *y, c: 4}",
        "x: &x {a: 1}\ny: &y {a: 2, b: 3}\nz: {<<: [*x, *y], a: 4}",
        "x: &x {a: 1}\ny: {<<: [*x, *x, {b: 2}]}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_other_document_is_read_as_yaml_reads_it(text, encoding):
    assert load_document(text.encode(encoding)) == yaml.safe_load(text)


def test_json_is_read_as_json():
    assert load_document(b'\xef\xbb\xbf{\n\t"margin": 1e-3\n}') == {"margin": 0.001}
    assert load_document('{"id": 1.10}', as_text=True) == {"id": "1.10"}


@pytest.mark.parametrize(
    "text", ["&a {<<: *a}", "&a {b: {<<: *a}}", "<<: 1", "[a]: 1", "a\n---\nb"]
)
def test_what_has_no_plain_meaning_is_refused(text):
    with pytest.raises(BadDocument, match="not valid YAML"):
        load_document(text)
