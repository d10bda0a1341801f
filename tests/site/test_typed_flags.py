"""Nothing typed on a command line is dropped or misread."""

import shlex

import click
import pytest
from click.testing import CliRunner

from tessera.cli import StrictGroup, main
from tessera.cli.conditions import parse_conditions, spell_conditions
from tessera.cli.local import BadInput


def single_options(command, path=()):
    for each in command.params:
        if isinstance(each, click.Option) and not (each.multiple or each.is_flag):
            yield path, each.opts[0]
    for name, inner in getattr(command, "commands", {}).items():
        yield from single_options(inner, (*path, name))


def test_every_option_of_one_value_is_refused_when_given_twice():
    options = list(single_options(main))
    assert (("compare",), "--policy") in options
    assert any(len(path) > 1 for path, _ in options)
    for path, flag in options:
        result = CliRunner().invoke(main, [*path, flag, "1", f"{flag}=2"])
        assert result.exit_code == 2
        assert f"{flag} takes one value" in result.output, path


def test_repeats_that_drop_nothing_are_allowed():
    @click.command()
    @click.option("--many", multiple=True)
    @click.option("--one")
    @click.option("--on", is_flag=True)
    def show(many, one, on):
        click.echo([many, one, on])

    line = "show --many a --many b --on --on --one --one"
    assert CliRunner().invoke(StrictGroup(commands=[show]), line).output == (
        "[('a', 'b'), '--one', True]\n"
    )


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Status=Paid"], [("Status", "=", "Paid")]),
        ([" Order status == 'Paid in full' "], [("Order status", "=", "Paid in full")]),
        (["zip=01234", "url!=a=b"], [("zip", "=", "01234"), ("url", "!=", "a=b")]),
        (["n>0", "n>2", "n<=-1.5"], [("n", ">", 0), ("n", ">", 2), ("n", "<=", -1.5)]),
        (["s=a", "n<1", "S=b, c", "s=a"], [("s", "in", ["a", "b, c"]), ("n", "<", 1)]),
        (["s!=a", "s<>b"], [("s", "not_in", ["a", "b"])]),
        (["n!<0", "m !< 2"], [("n", "!<", 0), ("m", "!<", 2)]),
        (["a=", "b!="], [("a", "is_empty"), ("b", "not_empty")]),
        (['"a>=""b"""=">5"', "it's=$(x)"], [('a>="b"', "=", ">5"), ("it's", "=", "$(x)")]),
    ],
)
def test_conditions_are_read_and_spelled_back(texts, expected):
    conditions = parse_conditions(texts)
    assert [tuple(each.values()) for each in conditions] == expected
    words = shlex.split(spell_conditions(conditions))
    assert set(words[::2]) == {"--where"}
    assert parse_conditions(words[1::2]) == conditions


@pytest.mark.parametrize("text", ["Status", "=Paid", "n>few", "n<", "n>nan", "n=>5"])
def test_a_faulty_condition_is_named(text):
    with pytest.raises(BadInput, match=text):
        parse_conditions([text])
