"""The actions edit text. These compare them with plain models that work on values."""

import json

from hypothesis import example, given
from hypothesis import strategies as st

from shared.body.syntax import MAX_DEPTH, Unreadable, check_json
from tests.actions.running import MASKED, action, mask, result, upper

KEYS = st.sampled_from(["a", "b", "A", "ab", "a_b", "a.b", "b[a]", "é", 'x"a', "a\\", ""])
STRINGS = st.text(st.sampled_from('ab"\\:,.]} \0é😀\ud83d'), max_size=6)
NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,4})?", fullmatch=True)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=4)
BODIES = OBJECTS | st.lists(OBJECTS, max_size=3)
LAYOUTS = st.sampled_from([{}, {"indent": 1}, {"ensure_ascii": False}, {"separators": (" , ", " : ")}])


def assert_gives(body, layout, step, expected):
    assert json.dumps(json.loads(result(json.dumps(body, **layout), step))) == json.dumps(expected)


def masked(value, name):
    def hides(key):
        parts = key.lower().replace("_", "").replace("]", "").replace("[", ".").split(".")
        return name in parts or name == "".join(parts)

    if isinstance(value, dict):
        return {key: MASKED if hides(key) else masked(item, name) for key, item in value.items()}
    return [masked(item, name) for item in value] if isinstance(value, list) else value


def uppercased(value, path):
    if isinstance(value, list):
        return [uppercased(item, path) for item in value]
    if isinstance(value, dict) and path:
        return {
            key: uppercased(item, path[len(key) + 1 :]) if f"{path}.".startswith(f"{key}.") else item
            for key, item in value.items()
        }
    return value.upper() if isinstance(value, str) and not path else value


@given(BODIES, LAYOUTS, st.sampled_from(["a", "ab", "é"]))
def test_mask_hides_a_name_at_every_depth_and_nothing_else(body, layout, name):
    assert_gives(body, layout, mask(name), masked(body, name))


@given(BODIES, LAYOUTS, st.sampled_from(["a", "a.b", "b.a.b"]))
def test_transform_changes_the_strings_at_its_path_and_nothing_else(body, layout, path):
    assert_gives(body, layout, upper(path), uppercased(body, path))


@given(BODIES, LAYOUTS, VALUES.filter(lambda value: "\\ud83d" not in json.dumps(value)))
def test_enrich_replaces_a_field_in_place_or_adds_it_last(body, layout, value):
    expected = [each | {"b": value} for each in body] if isinstance(body, list) else body | {"b": value}
    assert_gives(body, layout, action("enrich", set={"b": value}), expected)


@given(st.lists(NUMBERS, min_size=1, max_size=3))
@example(["-0", "9" * 5000, "1e999999"])
def test_numbers_keep_their_text_through_every_action(numbers):
    array = f"[{','.join(numbers)}]"
    steps = [upper("s", "n"), mask("m"), action("reshape", expression="{n: body.n}"), action("enrich", set={"e": 1})]
    assert result(f'{{"s":"a","n":{array},"m":1}}', *steps) == f'{{"n":{array},"e":1}}'


def refusal_of(text):
    try:
        check_json(text.encode())
    except Unreadable as error:
        return error.code
    return None


@given(st.integers(MAX_DEPTH - 2, MAX_DEPTH + 2), st.text('[]{}"\\a', max_size=8), st.sampled_from([0, 70_000]))
def test_depth_counts_brackets_outside_strings_only(depth, noise, padding):
    value = noise
    for level in range(depth - 1):
        value = [noise, value] if level % 2 else {noise: value}
    assert refusal_of(json.dumps([noise + "[" * padding, value])) == ("too_deep" if depth > MAX_DEPTH else None)


@given(VALUES, st.integers(0, 60), st.sampled_from([*'"\\,:[]{}0-.e\n\0x', "\\u", "\\ud8", ""]), st.booleans())
def test_the_syntax_check_agrees_with_the_standard_parser(value, place, insertion, overwrite):
    text = json.dumps(value)
    place %= len(text)
    text = text[:place] + insertion + text[place + overwrite :]
    try:
        json.loads(text)
    except ValueError:
        assert refusal_of(text) == "invalid_json"
    else:
        assert refusal_of(text) is None
