"""The actions' forms, and the dry run beside them."""

import json
import random
import uuid

from playwright.sync_api import expect

from tests.actions.running import MASKED, action, mask
from tests.api.test_stored_formats import edit
from tests.dashboard.visitor import LONG_NUMBER, MARKUP

ODD_ACTIONS = [
    action("validate", schema={"properties": {"2": {"maximum": 1.0}, "1": {}}}, requiredFields=[" id ", "a,b"]),
    action("validate", requiredFields=[], schema=None),
    action("mask", fields=["email, phone", "a\r\nb"]),
    action("transform", trim=True, uppercase=False, fields=["name"]),
    action("enrich", set={"9": int(LONG_NUMBER), "$.__proto__": None, "1": [1e300, {"b": "\n", "a": MARKUP}]}),
    action("enrich"),
    action("filter", when="\n body.id\r\n"),
]


def stored_actions(gateway, path):
    """As text, so that the order of keys and the spelling of numbers count."""
    return json.dumps(gateway.call("GET", path)["actions"])


def add(visitor, type_, values):
    visitor.press(f"Add {type_}")
    for label, value in values.items():
        field = visitor.page.locator(".action").last.get_by_label(label, exact=True)
        field.check() if value is True else field.fill(value)


def test_a_chain_is_built_in_forms_and_tried_before_it_is_saved(visitor, gateway):
    visitor.open("/pipelines/new")
    visitor.field("Provider").select_option("stripe")
    add(visitor, "validate", {"Required fields": "id, type\n\n", "JSON Schema": '{"type": "object"}'})
    add(visitor, "filter", {"Condition": "eventType == 'paid' && headers.\"x-tenant\" == query.tenant"})
    add(visitor, "transform", {"Fields": "name", "Uppercase": True})
    add(visitor, "reshape", {"Expression": "{name: body.name, card: body.card}"})
    add(visitor, "enrich", {})
    visitor.press("Add a constant")
    visitor.field("Constant's field").fill("shop")
    visitor.field("Constant's value").fill(LONG_NUMBER)
    visitor.field("Payload").fill('{"id": "evt_1", "type": "paid", "name": "ann", "card": "4242"}')
    visitor.field("Request headers").fill("X-Tenant: acme\n")
    visitor.field("Query").fill("?tenant=acme")
    visitor.field("Query").press("Enter")
    expect(visitor.field("Dry run result")).to_have_text(f'{{ "name": "ANN", "card": "4242", "shop": {LONG_NUMBER} }}')
    add(visitor, "mask", {"Fields": "card"})
    expect(visitor.field("Dry run result")).to_contain_text(MASKED)

    visitor.field("Name").fill(uuid.uuid4().hex)
    visitor.field("Secret").fill("whsec_abc")
    visitor.press("Create pipeline")
    visitor.sees("Pipeline created.", "Source URL")
    assert gateway.call("GET", visitor.page.url.split("#")[1])["actions"] == [
        action("validate", requiredFields=["id", "type"], schema={"type": "object"}),
        action("filter", when="eventType == 'paid' && headers.\"x-tenant\" == query.tenant"),
        action("transform", fields=["name"], uppercase=True),
        action("reshape", expression="{name: body.name, card: body.card}"),
        action("enrich", set={"shop": int(LONG_NUMBER)}),
        mask("card"),
    ]


def test_saving_changes_only_what_was_touched(visitor, gateway):
    path = f"/pipelines/{gateway.pipeline(actions=ODD_ACTIONS)['id']}"
    wanted = json.loads(stored_actions(gateway, path))
    visitor.open(path)
    visitor.press("Save actions")
    visitor.sees("There is no change to save.")
    visitor.field("Required fields").first.fill(" id \na,b\nnew")
    visitor.field("Lowercase").check()
    visitor.field("Add the job's id as _requestId").first.check()
    visitor.field("Constant's value").nth(1).fill("true")
    visitor.button("Move up").last.focus()
    for key in ("Enter", "Enter", "Tab", "Tab", "Tab", "Tab"):  # Two places up, and on to the next action's buttons.
        visitor.page.keyboard.press(key)
    expect(visitor.field("Action 6: enrich").get_by_role("button", name="Move up")).to_be_focused()
    visitor.press("Save actions")
    visitor.sees("Actions saved.")
    wanted[0]["config"]["requiredFields"].append("new")
    wanted[3]["config"]["lowercase"] = wanted[4]["config"]["addRequestId"] = True
    wanted[4]["config"]["set"]["$.__proto__"] = True
    wanted.insert(4, wanted.pop())
    assert stored_actions(gateway, path) == json.dumps(wanted)


def test_a_setting_from_a_later_release_is_kept_until_it_is_removed(visitor, gateway):
    pipeline = gateway.pipeline(actions=[mask("a")])
    edit(gateway, "pipelines", pipeline["id"], lambda settings: settings["actions"][0]["config"].update(depth=2))
    visitor.expected_failures.append("400")
    visitor.open(path := f"/pipelines/{pipeline['id']}")
    visitor.field("Fields").fill("b")
    visitor.press("Save actions")
    expect(visitor.field("depth")).to_be_focused()
    assert visitor.changes == [{"actions": [action("mask", fields=["b"], depth=2)]}]
    visitor.field("depth").clear()
    visitor.press("Save actions")
    visitor.sees("Actions saved.")
    assert gateway.call("GET", path)["actions"] == [mask("b")]


def test_an_objects_members_are_taken_apart_and_joined_without_a_change(visitor):
    chance = random.Random(3)
    names = ["1", "0", "", "__proto__", '"}', "\\", "a:b,"]
    values = ["1.10", LONG_NUMBER, "1E+2", "null", '"}\\""', "[]", '{"2":[{"}":"]"}],"1":0}']
    texts = [
        "{" + ",".join(f"{json.dumps(name)}:{chance.choice(values)}" for name in chance.sample(names, count)) + "}"
        for count in chance.choices(range(len(names)), k=200)
    ]
    visitor.open("/")
    join = "async (texts) => { const { membersOf, objectOf } = await import('./core/exact-json.js'); "
    assert (
        visitor.page.evaluate(join + "return texts.map((text) => objectOf(membersOf({ text })).text) }", texts) == texts
    )


def test_an_edit_removes_the_result_and_a_slow_answer_never_replaces_a_later_one(visitor, gateway):
    held, result = [], visitor.field("Dry run result")
    visitor.open(f"/pipelines/{gateway.pipeline(actions=[action('reshape', expression='[`1`]')])['id']}")
    visitor.press("Run")
    expect(result).to_have_text("[ 1 ]")
    visitor.page.route(
        "**/test", lambda route: held.append(route) if "2" in route.request.post_data else route.fallback()
    )
    with visitor.page.expect_request("**/test"):
        visitor.field("Expression").fill("[`2`]")
        assert result.count() == 0
    visitor.field("Expression").fill("[`3`]")
    expect(result).to_have_text("[ 3 ]")
    with visitor.page.expect_request_finished(lambda request: request.url.endswith("/test")):
        held.pop().continue_()
    visitor.page.evaluate("fetch('../health').then((response) => response.text())")  # It is answered after that one.
    assert "3" in result.inner_text()


def test_the_latest_job_does_not_pass_for_masked_once_the_mask_is_removed(visitor, gateway):
    pipeline = gateway.pipeline(actions=[mask("card")])
    gateway.finished(gateway.send(pipeline, {"card": "4242"}))
    visitor.open(f"/pipelines/{pipeline['id']}")
    visitor.field("Try on").select_option("latest")
    visitor.press("Run")
    expect(visitor.field("Dry run result")).to_contain_text(MASKED)
    visitor.press("Remove")
    expect(visitor.field("Dry run result")).to_have_text('{ "card": "***UNAVAILABLE***" }')
    visitor.sees("would be sent unmasked")
