"""YAML that would exhaust memory or the stack is refused, in files and in --set values."""

from pathlib import Path
from time import process_time

import pytest

from bench import BenchError
from bench.api.options import parse_settings
from bench.core.catalog import apply_overrides, read_yaml


def build_alias_chain(template, length):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{index + 1}: &a{index + 1} {template.replace('@', f'*a{index}')}\n" for index in range(length)
    )


DOCUMENTS = {
    "aliases": (build_alias_chain("[@,@,@,@,@,@,@,@,@]", 9), "aliases expand"),
    "merge_keys": (build_alias_chain("{<<: [@,@,@,@,@,@,@,@,@]}", 9), "aliases expand"),
    "long_scalar": (f"a: &a {'x' * 10_000}\nb: [{'*a,' * 1000}]", "aliases expand"),
    "recursive_alias": ("a: &a [*a]", "its own anchor"),
    "recursive_merge": ("a: &a {<<: *a}", "its own anchor"),
    "flow_depth": ("a: " + "[" * 50_000 + "]" * 50_000, "nested"),
    "block_depth": ("a:\n " + "- " * 5000 + "x", "nested"),
    "alias_depth": (build_alias_chain("[@]", 2000), "nested"),
    "wrong_tag": ("a: !!bool maybe", "does not match its type"),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_document_is_refused_within_a_second(name):
    content, expected = DOCUMENTS[name]
    Path("bad.yaml").write_text(content)
    for parse in (lambda: read_yaml(Path("bad.yaml")), lambda: parse_settings([f"key={content}"])):
        start_time = process_time()
        with pytest.raises(BenchError, match=expected) as error:
            parse()
        assert process_time() - start_time < 1
        assert len(str(error.value)) < 200


def test_deeply_dotted_key_is_refused():
    with pytest.raises(BenchError, match="nested"):
        apply_overrides({}, {"a." * 5000 + "a": 1})


def test_anchors_and_merge_keys_are_expanded():
    Path("good.yaml").write_text("a: &a {x: 1, y: []}\nb: {inner: &b {<<: *a, x: 2}}\nc: {<<: *b}\nd: *a")
    original = {"x": 1, "y": []}
    merged = {"x": 2, "y": []}
    assert read_yaml(Path("good.yaml")) == {"a": original, "b": {"inner": merged}, "c": merged, "d": original}
