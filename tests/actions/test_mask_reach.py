"""A mask hides what people mean by its fields, wherever senders put it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.actions.mask import Mask
from shared.actions.plan import Plan
from shared.actions.process import Webhook, process
from shared.body.reading import Body
from shared.model.action import Action
from tests.actions.running import CONTEXT, JOB_ID, MASKED, action, mask, outcome, result

S = "private-value"
USER = {"user": {"email": S, "id": 7}}


def nested(value, levels=1):
    for _ in range(levels):
        value = json.dumps(value)
    return value


@pytest.mark.parametrize(
    ("field", "body"),
    [
        *((field, {"email": S, "phone": S, "id": 7}) for field in ("email, phone", "email;phone", "- email\n- phone")),
        *(
            (field, USER)
            for field in (
                '"email"',
                "'email'",
                ".user.email",
                "/user/email",
                "user/email",
                "user->email",
                "{{email}}",
                "${email}",
                "email:",
            )
        ),
        *((field, USER) for field in ("user['email']", "$['user']['email']", 'user."email"', "body.user.email")),
        *((field, {"a": USER}) for field in ("*.email", "**.email", "$..user.email", "a.*.email", "a..email", "e*")),
        ("*_token", {"id": 7, "a": {"accessToken": S, "refresh_token": S}}),
        ("Message.user.email", {"Message": nested(USER)}),
        ("Message.user.email", {"Message": nested(USER, 2)}),
        ("Records.body.Message.user.email", {"Records": [{"body": nested({"Message": nested(USER)})}]}),
        ("email", {"Message": nested(USER, 3)}),
        ("email", {"Message": "\ufeff" + nested(USER)}),
        ("email", {"id": 7, "Message": nested(USER)[:-3]}),
        ("Message.user.email", {"id": 7, "Message": str(USER)}),
        ("card.number", {"card[number]": S, "card[id]": 7}),
        ("items.sku", {"items[0][sku]": S, "items[][sku]": S, "items.1.sku": S, "items[0][id]": 7}),
        ("items[*].sku", {"items": {"0": {"sku": S, "id": 7}}}),
        ("data.card.number", {"data": nested({"card[number]": S, "id": 7})}),
        ("data.user.email", {"data[user]": nested(USER["user"])}),
    ],
)
def test_a_field_is_masked_however_it_is_typed_or_sent(field, body):
    masked = result(json.dumps(body), mask(field))
    assert (S in masked, MASKED in masked, "7" in masked) == (False, True, True)


@pytest.mark.parametrize("field", ["email", "*mail", "error.user.email"])
@pytest.mark.parametrize("text", ["Refused %s.", 'Zoë {sent} {"id": 1} and [%s, %s]', "line\n%s\nline"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_inside_other_text_loses_only_its_masked_values(field, text, indent):
    body = json.dumps({"error": text.replace("%s", json.dumps(USER, indent=indent))}, ensure_ascii=False)
    assert result(body, mask(field)) == body.replace(S, MASKED)


@pytest.mark.parametrize(
    "quoted", [nested(USER)[:-2], nested(USER, 2), '{"n": NaN, "email": 1}', '{"email":' * 2000], ids=range(4)
)
def test_a_text_with_a_malformed_object_is_hidden_whole_only_if_that_has_a_masked_key(quoted):
    body = json.dumps({"error": f"Refused {quoted}"})
    assert json.loads(result(body, mask("email"))) == {"error": MASKED}
    assert result(body, mask("refused")) == body


def test_a_path_and_a_name_both_reach_into_one_string():
    body = {"Message": nested({"user": {"email": S}, "phone": S, "id": 7})}
    masked = json.loads(result(json.dumps(body), mask("Message.user.email", "phone")))
    assert json.loads(masked["Message"]) == {"user": {"email": MASKED}, "phone": MASKED, "id": 7}


def test_a_path_that_starts_with_body_means_the_root_only_if_the_body_has_no_such_key():
    assert json.loads(result('{"body":{"a":1},"a":2}', mask("body.a"))) == {"body": {"a": MASKED}, "a": 2}


@pytest.mark.parametrize(
    ("field", "key", "value", "expected"),
    [
        ("card.number", "card[number]", S, MASKED),
        ("card.number", "card[id]", "7", "7"),
        ("query.key-a", "key-a", S, MASKED),
        ("user.email", "data", nested(USER), nested(USER).replace(S, MASKED)),
        ("data.user.email", "data", nested(USER), nested(USER).replace(S, MASKED)),
        ("email", "error", f"Refused {nested(USER)}", f"Refused {nested(USER)}".replace(S, MASKED)),
        (
            "card.number",
            "next",
            f"https://a.test/?x=1&card%5Bnumber%5D={S}",
            f"https://a.test/?x=1&card%5Bnumber%5D={MASKED}",
        ),
    ],
)
def test_a_mask_reaches_into_a_parameter(field, key, value, expected):
    assert Mask(fields=[field]).mask_text("query", key, value) == expected


@given(st.lists(st.sampled_from(["object", "array", "string", "flattened"]), min_size=1, max_size=5))
def test_a_path_finds_its_value_through_any_mix_of_objects_arrays_strings_and_flattened_keys(layers):
    body, path = {"z": S, "kept": 7}, ["z"]
    for number, layer in enumerate(layers):
        if layer != "array":
            path.insert(0, key := f"k{number}")
        if layer == "flattened" and isinstance(body, dict):
            body = {f"{key}[{inner}]": value for inner, value in body.items()}
        else:
            body = [body] if layer == "array" else {key: nested(body) if layer == "string" else body}
    masked = result(json.dumps(body), mask("$." + ".".join(path)))
    assert (S in masked, "7" in masked) == (False, True)


@pytest.mark.parametrize("expression", ["{a: join(' ', [body.email, 'x'])}", "{a: body.email[:5]}", "{a: query.v}"])
def test_a_payload_is_withheld_if_a_masked_value_was_made_from_it(expression):
    assert outcome(json.dumps({"email": S}), action("reshape", expression=expression), mask("a")).withheld


def multipart(*parts):
    data = b"".join(b"--b\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % part for part in parts)
    return Body(data + b"--b--\r\n", "multipart/form-data; boundary=b")


@pytest.mark.parametrize("extra", [(b'name="f"; filename="a.txt"', b"email"), (b'name="text"', b"Ren\xe9")])
def test_a_form_that_cannot_be_read_in_full_may_be_filtered_but_is_never_masked_or_edited(extra):
    def run(step):
        webhook = Webhook(JOB_ID, multipart((b'name="to"', b"help"), extra), CONTEXT)
        return process(Plan.of([Action(**step)], {}), webhook)

    assert run(action("filter", when="body.to == 'help'"))[:4] == (None, None, None, None)
    assert run(mask("email")).stop.status == "failed"
    assert run(action("enrich", addRequestId=True)).stop.status == "failed"
