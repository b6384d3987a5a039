"""A mask that names a value which an earlier action has put out of its reach is refused when it is saved."""

import json

import pytest

from shared.actions.catalogue import step_for
from shared.actions.mask_gaps import cut_and_written_again, moved_out_of_reach
from shared.model.action import Action
from tests.actions.running import action, mask, result, template

SECRET = "ann@a.test"
USER = {"id": 1, "email": SECRET}
BODY = json.dumps(
    {"n": 7, "email": SECRET, "user": USER, "users": [USER], "Message": json.dumps(USER)} | {"seen": {SECRET: 1}}
)


def reshape(expression):
    return action("reshape", expression=expression)


def steps_of(*actions):
    return [step_for(Action(**each)) for each in actions]


def place(*actions, first_own=0):
    """Where a value that the last action, a mask, names would go out."""
    steps = steps_of(*actions)
    gap = moved_out_of_reach(steps, steps[-1], first_own)
    return gap and gap.place


@pytest.mark.parametrize(
    ("expression", "field", "expected"),
    [
        ("{to: body.email}", "email", "to"),
        ("{to: body.email}", "body.email", "to"),
        ("{to: body.email}", "E-Mail, phone", "to"),
        ("{to: body.email}", "*mail", "to"),
        ("{email: body.email, To: {a: body.email}}", "email", "To.a"),
        ("{to: body.absent || body.email}", "email", "to"),
        ("{text: join(' ', ['hi', lower(body.email)])}", "email", "text"),
        ("{text: join(' ', ['got', to_string(body.user)])}", "user.email", "text.email"),
        ("{text: join(' ', ['got', replace(to_string(body), '\"', '')])}", "email", "text"),
        ("{all: keys(body.seen)}", "seen", "all"),
        ("{to: body.email[:20]}", "email", "to"),
        ("{u: body.user}", "user.email", "u.email"),
        ("{all: body}", "$.email", "all.email"),
        ("body.user", "user.email", "email"),
        ("[body.email]", "email", ""),
        ("body.users[?id == `1`].{to: email}", "users[*].email", "to"),
        ("{to: map(&email, body.users)}", "email", "to"),
        ("{to: parse_json(body.Message).email}", "email", "to"),
        ("{a: body.user} | {to: a.email}", "user.email", "to"),
        ("{all: values(body.user)}", "email", "all"),
        ("{all: body.user.*}", "user.email", "all"),
        ("{by: group_by(body.users, &email)}", "email", "by"),
    ],
)
def test_a_value_that_a_reshape_takes_out_of_a_masks_reach_is_found(expression, field, expected):
    assert SECRET in result(BODY, reshape(expression), mask(field))
    assert place(reshape(expression), mask(field)) == expected


@pytest.mark.parametrize(
    "actions",
    [
        [reshape("{email: body.email, n: body.n}"), mask("email")],
        [reshape("{to: body.email}"), mask("email", "to")],
        [reshape("{to: body.email}"), mask("to"), mask("email")],
        [mask("email", "seen"), reshape("{to: body.email, all: values(body)}"), mask("email")],
        [reshape("{u: body.user}"), mask("*mail")],
        [reshape("{user: body.user}"), mask("body.user.email")],
        [reshape("{order: body}"), mask("order.email", "order.user", "order.users", "order.Message", "order.seen")],
        [reshape("{text: join(' ', ['got', to_string(body.user), to_string(body.users)])}"), mask("email")],
        [reshape("{names: keys(body.user)}"), mask("email", "user.email")],
        [reshape("parse_json(body.Message)"), mask("email")],
        [reshape("{ids: body.users[?email].id, has: body.email != '', n: length(body.email)}"), mask("email")],
        [reshape("{to: body.email, n: body.n}"), reshape("{n: body.n}"), mask("email")],
        [reshape("{who: headers.email}"), mask("email")],
        [template('{"to": "{{ body.email }} {{ body }}"}'), mask("email", "seen")],
    ],
)
def test_a_mask_that_hides_what_it_names_has_no_gap(actions):
    assert SECRET not in result(BODY, *actions)
    assert place(*actions) is None


def test_a_value_is_followed_through_several_actions():
    assert place(reshape("{u: body.user}"), reshape("{to: body.u.email}"), mask("user.email")) == "to"
    assert place(reshape("{to: body.email}"), template('{"text": "hi {{ body.to }}"}'), mask("email")) == "text"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (reshape("{to: body.email}"), "to"),
        (reshape("{to: query.email}"), "to"),
        (reshape("{u: body.user, h: headers}"), None),
        (template('{"a": {"n": 1}, "b": {"text": "hi {{ body.email }}"}}'), "b.text"),
        (template('{% set to = body.user.email %}{"to": {{ to }}}'), "to"),
        (template('{"to": [{% for u in body.users %}"{{ u["email"] }}"{% endfor %}]}'), "to"),
        (template("""{"to": "{{ body.users | map(attribute='email') | join(' ') }}"}"""), "to"),
        (template('{"text": "got {{ body.user | tojson }}"}'), "text"),
        (template('{"email": "{{ body.n }} <{{ body.email }}>", "u": {{ body.user }}}'), None),
        (template('{ {% for k, v in body.items() %}"{{ k }}": {{ v }},{% endfor %} "n": 1}'), None),
    ],
)
def test_a_subscribers_mask_cannot_reach_back_into_the_pipelines_actions(step, expected):
    assert place(step, mask("email"), first_own=1) == expected
    assert place(mask("email"), step, mask("email"), first_own=2) is None


@pytest.mark.parametrize(
    ("hidden", "other", "is_found"),
    [
        ("body.email[:3]", "body.email[:3]", True),
        ("body.email.split('@') | first", "body.email", True),
        ("body.n * 2", "body.n * 2", True),
        ("cut", "cut", True),
        ("body.email | upper", "body.email", False),
        ("body.n * 2", "body.user.id", False),
    ],
)
def test_a_cut_value_that_a_template_writes_into_a_masked_field_and_elsewhere_is_found(hidden, other, is_found):
    text = '{% set cut = body.email | truncate(5) %}{"to": "{{ ' + hidden + ' }}", "text": "hi {{ ' + other + ' }}"}'
    step, only_one, both = steps_of(template(text), mask("to"), mask("to", "text"))
    assert bool(cut_and_written_again(step, [], [only_one])) == is_found
    assert cut_and_written_again(step, [], [both]) is None


@pytest.mark.parametrize(
    ("actions", "own", "field", "words"),
    [
        ([reshape("{to: body.email}"), mask("email")], [], "actions[1].config.fields", "mask `to` too, or put"),
        ([reshape("{to: body.email}")], [mask("email")], "subscribers[0].actions[0].config.fields", "in the pipeline"),
        ([], [reshape("{to: body.email}"), mask("email")], "subscribers[0].actions[1].config.fields", "mask `to` too"),
        (
            [template('{"a": {{ body.n * 2 }}, "b": {{ body.n }}}'), mask("a")],
            [],
            "actions[0].config.template",
            "`b` too",
        ),
        (
            [template('{"a": {{ body.a }}}'), action("filter", when="body.a == 'x'"), mask("a")],
            [],
            "actions[1].config.when",
            "hidden",
        ),
        ([reshape("body" + " | {a: @, b: @}" * 40), mask("c")], [], "actions", "too many values"),
        (
            [template("{% set x = body %}" + "{% set x = x.a ~ x.b %}" * 40 + "{{ x }}"), mask("c")],
            [],
            "actions",
            "too many",
        ),
    ],
)
def test_a_mask_with_a_gap_is_refused_when_it_is_saved(gateway, actions, own, field, words):
    given = {"name": "n", "actions": actions, "subscribers": [{"pull": True, "actions": own}]}
    (detail,) = gateway.request("POST", "/pipelines", given).json()["error"]["details"]
    assert (detail["field"], words in detail["message"]) == (field, True), detail


def test_a_stored_pipeline_with_such_a_mask_can_still_be_read_and_changed(gateway):
    pipeline, actions = gateway.pipeline(), [reshape("{to: body.email}"), mask("email")]
    settings = json.dumps({"name": "old", "actions": actions})
    gateway.query("update pipelines set settings = $2 where id = $1", pipeline["id"], settings)
    assert gateway.call("PATCH", f"/pipelines/{pipeline['id']}", {"name": "new"})["actions"] == actions
