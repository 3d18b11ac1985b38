import pytest

from raydoctor.rules.templates import fill, needed_names


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("port {port}", "port 80"),
        ("{host|a node} and {port|a port}", "a node and 80"),
        ("taken[[ on {host}]][[, {port}]]", "taken, 80"),
        ("[[{host|a node} has {port}]]", "a node has 80"),
        ("one\n  line [[{host}]] only", "one line only"),
        ('{"pip": ["{port}"]}', '{"pip": ["80"]}'),
        ("[[ports [{port}]]]", "ports [80]"),
    ],
)
def test_fill(template, text):
    assert fill(template, {"port": "80"}) == text


def test_a_captured_text_is_never_read_as_a_template():
    assert fill("{a} {b}", {"a": "{b} [[x]]", "b": "1"}) == "{b} [[x]] 1"


@pytest.mark.parametrize(
    ("template", "value", "text"),
    [
        ("{n:bytes}", "67108864", "67.1 MB"),
        ("{n:bytes}", "2.07e+11", "207.0 GB"),
        ("{n:bytes}", "4.2 GB", "4.2 GB"),
        ("{n:ms}", "600000", "10 min"),
        ("{other:ms|a while}", "1", "a while"),
        ("It said `{n}`.", "No pipe.", "It said `No pipe`."),
    ],
)
def test_captures_are_made_readable(template, value, text):
    assert fill(template, {"n": value}) == text


def test_only_bare_captures_are_needed():
    assert needed_names("{a} {b|none} [[{c}]]") == {"a"}
