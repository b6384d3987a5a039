import json
import re
from functools import partial
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.actions.templating.rendering import compiled
from shared.expressions.work_limit import NeedsSandbox, inline, unlimited
from tests.actions.running import action, cause, outcome, result, template

TEXT, XML, HTML, FORM = "text/plain", "application/xml", "text/html", "application/x-www-form-urlencoded"
BODY = (
    r'{"s":"a\"b\n\\","n":1.10,"id":9223372036854775808,"ok":true,"no":null,"items":[{"k":"x","p":0.1},{"k":"y","p":0.2}],'
    r'"keys":1,"values":[],"Message":"{\"n\":2.50}","name":"Ann Lee",'
    r'"ids":[1,2],"tags":["a\"","b"],"near":[9007199254740993.0,9007199254740992.0]}'
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('["{{ body.s }}", {{ body.s }}, {{ body.s | tojson }}]', r'["a\"b\n\\", "a\"b\n\\", "a\"b\n\\"]'),
        ('["{{ body.s | tojson }}", "{{ body.values | tojson }}"]', r'["a\"b\n\\", "[]"]'),
        ("[{{ body.n }}, {{ body.id }}, {{ body.ok }}, {{ body.no }}]", "[1.10, 9223372036854775808, true, null]"),
        ('"{{ body.n }} {{ body.ok }} {{ body.no }}|{{ body.ok ~ body.no ~ body.n }}"', '"1.10 true |true1.10"'),
        ("[{{ body.items[1] }}, {{ body.keys }}, {{ body.values }}]", '[{"k":"y","p":0.2}, 1, []]'),
        ('[{% for i in body.items %}"{{ i.k }}"{{ "," if not loop.last }}{% endfor %}]', '["x","y"]'),
        ("[{{ body.items | map('tojson') | join(',') }}]", '[{"k":"x","p":0.1},{"k":"y","p":0.2}]'),
        ("[[{{ [body.n, body.name] | join(', ') }}], [{{ body.values | join(',') }}]]", '[[1.10, "Ann Lee"], []]'),
        ("[{{ body.values | map('tojson') | join(',') }}]", "[]"),
        ('{ {% for k, v in body.items[0].items() if k == "k" %}{{ k }}: {{ v }}{% endfor %} }', '{ "k": "x" }'),
        ('"one\n\ttwo"', r'"one\n\ttwo"'),
        ('{% set t %}"{{ body.s }}"{% endset %}"{{ t }}"', r'"\"a\"b\n\\\""'),
        ("[{{ body.a.b | default(1) }}, {{ body.no | default('x') }}, {{ body.a or [] }}]", '[1, "x", []]'),
        ("{% if body.a.b or body.a == 1 %}1{% elif body.a is defined %}2{% else %}3{% endif %}", "3"),
        ("[{{ 'true' if body.ok else 'false' }}, {{ 'yes' if body.ok else 'no' }}]", '[true, "yes"]'),
        ("{{ [headers['X-Kind'], headers.x_kind, query.v, eventType] }}", '["a","a","2","push"]'),
        ("{{ [0.1 + 0.2, 19.99 * 3, -body.n] }}", "[0.3,59.97,-1.10]"),
        ("{{ [body.id + 1, 2 ** 64] }}", "[9223372036854775809,18446744073709551616]"),
        ("{{ [body.items | sum(attribute='p'), 2.675 | round(2)] }}", "[0.3,2.68]"),
        ("{{ ['12.7' | int, '1.50' | float] }}", "[12,1.50]"),
        ("{{ ['%.2f|%03d|%s' | format(2.675, 7, true), '%s-%s' % (1, 2)] }}", '["2.68|007|true","1-2"]'),
        ("{{ [parse_json(body.Message).n, (body.Message | parse_json).n] }}", "[2.50,2.50]"),
        (
            "{{ [body.name.split()[1].upper(), body.name[:2], body.name | truncate(6), body.get('z', 0)] }}",
            '["LEE","An","Ann...",0]',
        ),
        ("{{ body.items | selectattr('p', 'gt', 0.1) | map(attribute='k') | map('upper') | list }}", '["Y"]'),
        ("{{ body.items | groupby('k') | map(attribute='grouper') | sort(reverse=true) }}", '["y","x"]'),
        ("{% set t = namespace(n=0) %}{% for i in range(4) %}{% set t.n = t.n + i %}{% endfor %}{{ t.n }}", "6"),
        ("{{ {'a': [1, {}], 'b': ':,'} | tojson(indent=1) }}", '{\n "a": [\n  1,\n  {}\n ],\n "b": ":,"\n}'),
    ],
)
def test_a_json_template_gives(text, expected):
    assert result(BODY, template(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("""["{{ body.tags | join('", "') }}"]""", ['a"', "b"]),
        ("""[["{{ body.values | join('","') }}"], ["{{ body.values | join('","') }}", 1]]""", [[], [1]]),
        ("[0, {{ body.ids | join(',') }}, {{ ', '.join(body.tags) }}]", [0, 1, 2, 'a"', "b"]),
        ("{% set v = body.values %}[{{ v | join(',') }}, {{ v | join(',') }}, 0, {{ v | join(',') }}]", [0]),
        ("[{% if body.ok %}{{ body.ids | join(',') }}{% endif %}, {{ body.ids | join(d=',') if 1 }}]", [1, 2, 1, 2]),
        ("""{"a": {% if body.no %}0{% endif %}{% if 1 %}{{ [1] | join(',') }}{% endif %} }""", {"a": "1"}),
        ("""[{"a": 0}{{ ',' if body.ids }}{{ body.ids | join(',') }}]""", [{"a": 0}, 1, 2]),
        ("[{{ body.items | join(',', attribute='k') }}]", ["x", "y"]),
        ("""[{"a": {{ body.ids | join(',') }} }, "{{ body.ids | join(',') }}"]""", [{"a": "1,2"}, "1,2"]),
        ("[{{ body.x | default('null') }}, {{ body.x or 'false' }}, {{ body.x | d('[]') }}]", [None, False, []]),
        ("[{{ body.name | default('null') }}, {{ body.x | default('') }}]", ["Ann Lee", ""]),
        ("[{{ body.ok | lower }}, {{ body.ok | string | lower }}, {{ 'TRUE!' | lower }}]", [True, True, "true!"]),
        ("""[{{ '%.2f' | format(body.n) | float }}, "{{ '%.2f' | format(body.n) }}"]""", [1.1, "1.10"]),
        (
            '["{{ body.name | tojson | truncate(99) }}", "{{ body.name | tojson | truncate(8) }}"]',
            ['"Ann Lee"', '"Ann...'],
        ),
        ("{{ ['a' in body.x, 'a' in body.no, body.x > 5, 5 >= body.no, body.x is not none] }}", [False] * 5),
        ("{{ ['a' not in body.x, body.x | length == 0, 'X-Kind' in headers] }}", [True] * 3),
        ("{% if body.x.startswith('a') or body.x | length > 0 %}1{% else %}2{% endif %}", 2),
        (
            "{{ [body.x | first | default(1), body.x | upper | d(2), body.no[:9] | d(3), body.x.get('a', 4)] }}",
            [1, 2, 3, 4],
        ),
        ("{{ [{'p': 2}, {}] | selectattr('p', 'gt', 1) | list }}", [{"p": 2}]),
    ],
)
def test_what_people_write_in_plain_jinja_keeps_its_meaning(text, expected):
    assert json.dumps(json.loads(result(BODY, template(text)))) == json.dumps(expected)


def test_numbers_that_one_float_would_hold_are_told_apart():
    text = "{% set n = body.near %}{{ [n[0] == n[1], n[0] > n[1], n | min, n | reverse | max, n | unique | sort] }}"
    low, high = "9007199254740992.0", "9007199254740993.0"
    assert result(BODY, template(text)) == f"[false,true,{low},{high},[{low},{high}]]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("text=[ALERT] {{ body.name }}&b=[{{ body.name }}] é", {"text": "[ALERT] Ann Lee", "b": "[Ann Lee] é"}),
        ('p={"t":"Q&A 1+1 {{ body.name }}"}&b=1', {"p": '{"t":"Q&A 1+1 Ann Lee"}', "b": "1"}),
        (
            'p=[{% for t in body.tags %}{"t":{{ t }} }{{ "," if not loop.last }}{% endfor %}]',
            {"p": r'[{"t":"a\"" },{"t":"b" }]'},
        ),
        (
            "a=1\n&b=2&\n  c={{ body.s }}\n{% if body.ok %}\n&d=x\ny\n{% endif %}\n",
            {"a": "1", "b": "2", "c": 'a"b\n\\', "d": "x\ny"},
        ),
        ("a=100% %26 %2B1", {"a": "100% & +1"}),
        (
            "{% for i in body.items %}{{ i.k }}={{ i.p }}{{ '&' if not loop.last }}{% endfor %}",
            {"x": "0.1", "y": "0.2"},
        ),
    ],
)
def test_a_form_is_encoded_whole(text, expected):
    sent = result(BODY, template(text, FORM))
    assert re.fullmatch(r"[\w%+.=&-]+", sent, re.ASCII)
    assert parse_qs(sent, strict_parsing=True) == {name: [value] for name, value in expected.items()}


@pytest.mark.parametrize("content_type", [XML, HTML])
def test_markup_is_escaped_once(content_type):
    text = '<p>{{ body.v | e | trim }}|{{ "a" ~ (body.v | e) }}|'
    text += '{{ body.v | e | truncate(3) }}|{{ [body.v] | map("e") | join }}</p>'
    assert result('{"v":"<&"}', template(text, content_type)) == "<p>&lt;&amp;|a&lt;&amp;|&lt;&amp;|&lt;&amp;</p>"


def test_white_space_before_an_xml_declaration_is_dropped():
    assert result("{}", template('\n <?xml version="1.0"?><a/>', XML)) == '<?xml version="1.0"?><a/>'


def test_a_link_runs_no_script():
    link = template('<a href="{{ body.url }}">{{ body.url }}</a>', HTML)
    assert "would run a script" in cause(json.dumps({"url": " Java\tScript:go()"}), link)
    assert result('{"url":"https://a.example"}', link) == '<a href="https://a.example">https://a.example</a>'


STRINGS = st.lists(st.sampled_from([*"\"'\\\n\r\t<>&=+% é😀]", "]]>", "{{ 1 }}", "&amp;", "-->", "x"]), max_size=8).map(
    "".join
)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, attrs))

    def handle_data(self, data):
        self.text += data


@given(STRINGS)
def test_a_senders_text_stays_text(value):
    def written(text, content_type="application/json"):
        return result(json.dumps({"v": value}), template(text, content_type))

    text = '["<{{ body.v }}>", "\\\\{{ body.v }}", {{ body.v }}, "{{ body.v | tojson }}"]'
    assert json.loads(written(text)) == [f"<{value}>", f"\\{value}", value, value]
    root = ElementTree.fromstring(written("<a b='{{ body.v }}'>{{ body.v | e }}|<![CDATA[{{ body.v }}>]]></a>", XML))
    assert (root.attrib, root.text, list(root)) == ({"b": value}, f"{value}|{value}>", [])
    page = Page(written('<p title="{{ body.v }}">{{ body.v }}|{{ body.v | e }}</p>', HTML))
    assert (page.tags, page.text) == ([("p", [("title", value)])], f"{value}|{value}")
    form = parse_qs(written('a={{ body.v }}.&b={{ body.v | urlencode }}.&payload={"t":"{{ body.v }}"}', FORM))
    assert (json.loads(form.pop("payload")[0]), form) == ({"t": value}, {"a": [f"{value}."], "b": [f"{value}."]})


@pytest.mark.parametrize(
    ("text", "content_type", "expected"),
    [
        ('{\n"a": "{{ body.user.name }}"}', None, "in line 2, the field user is absent"),
        ("{% for i in body.lines %}{% endfor %}1", None, "the field lines is absent"),
        ("{% for i in body.no %}{% endfor %}1", None, "a loop needs an array"),
        ("{{ body.lines | map(attribute='a') | list }}", None, "the field lines is absent"),
        ("{{ body.id[:5] }}", None, "a slice, as in field[:10], needs a string"),
        ("{{ body.lines | upper | trim }}", None, "the field lines is absent"),
        ("{{ body.items.length > 0 }}", None, "Write field | length"),
        ('p={"a": {{ body.n }},}', FORM, "not valid JSON"),
        ("{{ [body.nothing] }}", None, "an absent field"),
        ("{{ body.name | int }}", None, "needs a number"),
        ("{{ body.name * 2 }}", None, "needs numbers"),
        ("{{ 9 ** (9 ** 9) }}", None, "whole exponent"),
        (
            "[{% for i in body.items %}\n{{ i.p }} {% endfor %}]",
            None,
            "not valid JSON: Expecting ',' delimiter at its line 3, column 1",
        ),
        ("<a>{{ body.n }}</b>", XML, "not valid XML: mismatched tag at its line 1"),
        ("{% if body.no %}x{% endif %}", TEXT, "the result is empty"),
        ("{{ body.name | indent(10 ** 9) }}", TEXT, "more than 33,554,432 characters"),
        (
            "{% set t = 'x' | indent(2 ** 20, true) %}{% for i in range(99) %}{{ t }}{% endfor %}",
            TEXT,
            "more than 33,554,432",
        ),
    ],
)
def test_a_failure_names_its_cause_and_place(text, content_type, expected):
    assert expected in unlimited(partial(cause, BODY, template(text, content_type or "application/json")))


@pytest.mark.parametrize(
    "path",
    [
        "body.__class__",
        "body.name.upper",
        "body['__init__']",
        "body.n.text",
        "namespace().__class__",
        "[body] | map(attribute='__class__') | first",
        "body.nothing.__class__",
    ],
)
def test_a_template_reaches_no_attribute_of_a_python_object(path):
    assert "is absent" in cause(BODY, template(f"{{{{ {path} }}}}", TEXT))


@pytest.mark.parametrize(
    ("text", "content_type", "message"),
    [
        ('{\n"a": {{ body.a }\n}', None, "line 2: unexpected '}'"),
        ('{"uper": {{ body.a | uper }}}', None, "line 1, column 22: the filter uper is unknown; the filters are abs,"),
        ("{% if body.a %}\n{{ payload.a }}{% endif %}", None, "line 2, column 4: the variable payload is unknown"),
        ("{{ body.a | map('nope') }}", None, "the filter nope is unknown"),
        ("{{ body.a is nope }}", None, "the test nope is unknown"),
        ("{{ body.a.pop() }}", None, "the method pop is unknown"),
        ("{{ lipsum() }}", None, "the function lipsum is unknown"),
        ("{{ body.a | replace('a') }}", None, "replace has the wrong arguments"),
        ("{{ body.a | safe }}", None, "use parse_json"),
        ("{{ self }}", None, "the variable self"),
        ("{% include 'notes.txt' %}", None, "the tag include is not supported"),
        ("{% macro m() %}{% endmacro %}", None, "the tag macro is not supported"),
        ("{{ 0.12345678901234567890 }}", None, "would be rounded"),
        ('{"a": {{ body.a }},\n"b": 1,\n"c" 2}', None, "line 3: it is not valid JSON"),
        ('{% if body.a %}"{% endif %}{{ body.b }}"', None, "this if may end inside quotes or outside quotes"),
        ('{% if body.a %}{% endif %}"\\{{ body.b }}"', None, "cannot be written safely after a backslash"),
        ('{% if body.a %}{% endif %}"a', None, "a quote is not closed"),
        ("{{ " + "(" * 5000, None, "nested too deeply"),
        ("<a href={{ body.a }}>", HTML, "inside a tag, outside quotes"),
        ("<a onclick='go({{ body.a }})'>", HTML, "holds code"),
        ("<script>a = '{{ body.a }}'</script>", HTML, "inside a script"),
        ("{% set j = body.a | join(',') %}[{{ j }}]", None, "may mean elements or one string"),
        ("[{{ body.a | join(',') | trim }}]", None, "may mean elements or one string"),
        ("""["{{ body.a | join('", "#') }}"]""", None, "the quotes in this join"),
        ("[{{ body.a | default('0') }}]", None, "write it without its quotes"),
        ("{% set v = body.a or 'null' %}[{{ v }}]", None, "write it without its quotes"),
        ("[{{ '%.2f' | format(body.a) }}]", None, "a format gives a string"),
        ("{{ '[' ~ body.a ~ ']' }}", None, "~ gives a string"),
        ('{% set f %}"a"{% endset %}[{{ f | trim }}]', None, "what set captures is text"),
        ("[{{ body.a | tojson | truncate(100) }}]", None, "make tojson the last filter"),
        ('"{{ (body.a | tojson)[1:-1] }}"', None, "escaped already"),
        ("""["{{ body.a | tojson | trim('"') }}"]""", None, "escaped already"),
        ("<p>{{ body.a | join('<br>') }}</p>", HTML, "a tag inside a value"),
        ("a=1\n&To=+1555", FORM, "line 2: a form reads . as a space"),
        ("a=Q&A {{ body.a }}", FORM, "write %26"),
        ("a={{ body.a }}\nb=2", FORM, "line 2: a line break does not end a field"),
        ("a={{ body.a | urlencode | trim }}", FORM, "encoded already"),
        ("{{ body.a | sort(revers=true) }}", None, "sort has the wrong arguments"),
        ("{{ body.a | length(1) }}", None, "length has the wrong arguments"),
        ("{{ body.a is divisibleby }}", None, "divisibleby has the wrong arguments"),
        ("{% for i in body %}{% endfor %}{{ loop.index }}", None, "only inside a for"),
        ("{{ body.a == null }}", None, "write none"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?><a/>', XML, "sent as UTF-8"),
        ("{{ " + "1" * 5000 + " }}", None, "at most 1,000 digits"),
        ("a", "text/csv", "values are escaped only for those"),
        ("a", "text/plain; charset=latin-1", "only the charset utf-8"),
        ("a", "text/plain\r\nX-A: b", "must be a content type"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_refused(text, content_type, message):
    with pytest.raises(ValueError, match=message):
        compiled(text, content_type or "application/json")


PAIRS = (
    "{% set n = namespace(a=[1], b=[1]) %}{% for i in range(60) %}"
    "{% set n.a = [n.a, n.a] %}{% set n.b = [n.b, n.b] %}{% endfor %}"
)


@pytest.mark.parametrize(
    "text",
    [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% set n = namespace(t='x') %}{% for i in range(60) %}{% set n.t = n.t ~ n.t %}{% endfor %}",
        "{% set n = namespace(t='x') %}{% for i in range(60) %}{% set n.t %}{{ n.t }}{{ n.t }}{% endset %}{% endfor %}",
        "{% set n = namespace(t=[1]) %}{% for i in range(60) %}{% set n.t = n.t + n.t %}{% endfor %}",
        *(PAIRS + each for each in ("{{ n.a }}", "{{ n.a == n.b }}", "{{ n.a in [n.b] }}", "{{ [n.a, n.b] | max }}")),
    ],
    ids=range(8),
)
def test_work_without_bound_leaves_the_event_loop_or_fails(text):
    with pytest.raises(NeedsSandbox):
        inline(partial(outcome, "{}", template(text, TEXT)))
    assert "too much work" in cause("{}", template(text, TEXT))


def test_references_are_read_from_a_template():
    text = "{{ body.a.b }}{{ headers['x-a'].upper() }}{{ query.get('q') }}{{ body.c[0].d * body.e }}{{ body.f == 1 }}"
    found = compiled(text, TEXT).references
    assert found.paths == {("body", "a", "b"), ("headers", "x-a"), ("query", "q"), *(("body", key) for key in "cef")}
    assert (found.operands, found.comparisons) == ({("body", "e")}, [(("body", "f"), 1)])


def test_a_json_result_keeps_its_content_type_through_later_edits():
    done = outcome(BODY, template('{"a": {{ body.n }}}', "application/ld+json"), action("enrich", set={"b": 1}))
    assert done.result == (b'{"a": 1.10,"b":1}', "application/ld+json")


def test_the_manuals_template_works():
    (text,) = re.findall(
        r"```jinja\n(.*?)```", (Path(__file__).parents[2] / "docs/reference/templates.md").read_text(), re.DOTALL
    )
    order = {"customer": {"name": "Ann"}, "cents": 1999, "currency": "eur", "items": [{"sku": "a"}, {"sku": "b"}]}
    expected = {"text": "Ann ordered for 19.99 EUR", "note": "none", "skus": ["a", "b"]}
    assert json.loads(result(json.dumps(order), template(text))) == expected
