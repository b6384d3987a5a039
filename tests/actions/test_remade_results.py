"""A late mask makes a result again, so that it hides what it names wherever that went, and nothing else."""

import json

import pytest

from shared.actions.action_history import ActionHistory, ActionsVersion
from shared.actions.masked_echoes import fragments_of, holds_fragment
from shared.actions.plan import Plan
from shared.actions.process import Webhook, process
from shared.body.reading import Body
from shared.model.action import Action
from tests.actions.running import CONTEXT, JOB_ID, MASKED, action, mask, outcome

BODY = {"email": "shop@a.test", "contact": "shop@a.test", "pin": 123, "ok": True, "user": {"id": 1}, "quantity": 1}


def reshape(expression):
    return action("reshape", expression=expression)


def late(before, after, body=BODY, *, stored_result=None, version=1, between=()):
    """Splits a job under some actions, and returns it as the later ones have it sent and shown."""
    webhook = Webhook(JOB_ID, Body.of_json(json.dumps(body)), CONTEXT)
    done = process(Plan.of([Action(**each) for each in before], {}), webhook)
    history = ActionHistory(
        [ActionsVersion(version=n, actions=each) for n, each in enumerate((before, *between, after), 1)]
    )
    stored, result = webhook._replace(body=done.payload or webhook.body), stored_result or done.result
    masks = history.late_masks(version, None)
    masked = masks.apply(stored, result) if masks else (stored.body, result or stored.body)
    return [each and json.loads(each.data) for each in masked[:2]]


@pytest.mark.parametrize(
    ("expression", "field", "expected"),
    [
        ('{who: headers."x-kind", v: query.v}', "x-kind", {"who": MASKED, "v": "2"}),
        ("{contact: body.email}", "email", {"contact": MASKED}),
        ("[join(' ', ['pin', to_string(body.pin)])]", "pin", [f"pin {MASKED}"]),
        ("[body.email[2:9]]", "email", [MASKED[2:9]]),
        ("[body.ok]", "ok", [MASKED]),
        ("{n: body.quantity, source: 'shop'}", "user, email", {"n": 1, "source": "shop"}),
    ],
)
def test_a_reshaped_result_is_as_if_the_mask_had_come_first(expression, field, expected):
    assert late([reshape(expression)], [mask(field), reshape(expression)])[1] == expected


def test_a_large_result_keeps_all_that_is_not_masked():
    rows = [{"email": f"{n}@a.test", "name": f"name {n}"} for n in range(2000)]
    step = reshape("body[*].{to: email, who: name}")
    assert late([step], [mask("email"), step], rows)[1] == [{"to": MASKED, "who": row["name"]} for row in rows]


def test_a_filter_keeps_the_elements_that_it_kept_before_its_field_was_masked():
    step, rows = action("filter", when="body.to == 'a'"), [{"to": "b", "n": 1}, {"to": "a", "n": 2}]
    assert late([step], [step, mask("to")], rows)[1] == [{"to": MASKED, "n": 2}]


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("added", [[], [mask("absent")], [action("enrich", addRequestId=True)]])
def test_a_mask_that_a_job_has_passed_is_not_applied_again(version, added):
    before = [mask("email"), reshape("{email: body.pin}")]
    assert late(before, before + added, version=version)[1] == {"email": 123}


def test_a_mask_after_a_reshape_hides_the_results_field_and_where_it_came_from():
    step = reshape("{to: body.pin, n: body.quantity}")
    payload, outgoing = late([step], [step, mask("to")])
    assert (payload["pin"], outgoing) == (MASKED, {"to": MASKED, "n": 1})


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"email": "ann@a.test", "n": 1}, {"email": MASKED, "n": 1}),
        ({"n": 1}, {"n": 1}),
        ({"t": "to ann@a.test"}, None),
    ],
)
def test_a_result_that_cannot_be_made_again_goes_out_only_if_it_is_free_of_the_value(result, expected):
    stored = Body.of_json(json.dumps(result))
    assert late([], [mask("email")], {"email": "ann@a.test"}, stored_result=stored)[1] == expected


@pytest.mark.parametrize("body", [{"u": "ann@a.test", "text": "from ann@a.test"}, {"u": "push"}])
def test_a_payload_is_withheld_if_a_moved_value_stands_elsewhere_too(body):
    assert outcome(json.dumps(body), reshape("{who: body.u}"), mask("who")).withheld


@pytest.mark.parametrize("value", ["123", "Zoë Åberg", "日本", "ann@shop.test"])
def test_an_answer_that_echoes_a_value_is_recognised(value):
    words = fragments_of([value.casefold()])
    assert [holds_fragment(text, words) for text in (value, json.dumps(f"got {value}"), "not found")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        ("5551234567", "no route to +15551234567"),
        ("4242 4242 4242 4242", "4242424242424242 declined"),
        ("Иван Петров 5", "нет Иван Петров"),
        ("O'Brien & Söhne", "<p>O&#39;Brien &amp; S&ouml;hne</p>"),
        ("Zoë Åb", "name=Zo%C3%AB+%C3%85b"),
    ],
)
def test_an_echo_is_recognised_when_it_is_reformatted_or_cut(value, answer):
    assert holds_fragment(answer, fragments_of([value.casefold()]))


def test_moving_a_mask_in_front_of_a_reshape_protects_the_backlog():
    step = reshape("{to: body.email}")
    assert late([step, mask("email")], [mask("email"), step])[1] == {"to": MASKED}


def test_a_reshape_that_fails_on_the_masked_payload_sends_nothing():
    step, body = reshape("{bin: body.card[:12], sum: abs(body.balance)}"), {"card": "4242424242429876", "balance": -9}
    assert late([step], [mask("card", "balance"), step], body)[1] is None


def test_every_reshape_that_a_mask_has_followed_keeps_its_source_hidden():
    first, second = ([reshape(f"{{email: body.{name}}}"), mask("email")] for name in "ab")
    both = {"a": MASKED, "b": MASKED}
    assert late([], second, {"a": "first@a.test", "b": "second@a.test"}, between=[first]) == [both, both]


def test_a_field_that_a_new_reshape_moves_under_an_old_mask_is_hidden():
    before, after = ([reshape(shape), mask("email")] for shape in ("{id: body.id}", "{email: body.mail}"))
    assert late(before, after, {"id": 7, "mail": "ann@a.test"}) == [{"id": 7, "mail": MASKED}, {"id": 7}]


def test_a_field_that_equals_a_masked_one_by_chance_stays():
    body = {"paid": True, "qty": 12, "card": {"number": "42424242", "month": 12, "live": True}}
    actions = [reshape("{payment: body.card, qty: body.qty}"), mask("payment")]
    expected = body | {"card": dict.fromkeys(body["card"], MASKED)}
    assert late([], actions, body) == [expected, expected]
    done = outcome(json.dumps(body), *actions)
    assert (json.loads(done.payload.data), done.withheld) == (expected, False)


def test_a_mask_after_the_jobs_own_reshape_does_not_change_what_that_selects():
    step = reshape("{ids: body.users[?role=='admin'].id}")
    assert late([step], [step, mask("role")], {"users": [{"id": 1, "role": "admin"}]})[1] == {"ids": [1]}


@pytest.mark.parametrize(
    ("result", "expected"), [({"email": "ann@a.test"}, {"email": MASKED}), ({"user": "ann"}, None)]
)
def test_a_plugins_result_goes_out_only_if_it_has_the_value_under_the_masked_name(result, expected):
    plugin, stored = action("gone"), Body.of_json(json.dumps(result))
    assert late([plugin], [mask("email"), plugin], {"email": "ann@a.test"}, stored_result=stored)[1] == expected
