import pytest
from pydantic import ValidationError

from ingest.api.changes.pipeline import changed_source
from ingest.errors import RequestError
from shared.model.secrecy import HIDDEN, REVEAL
from shared.model.source import Source


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"provider": "gitbub"}, "'github', 'gitlab'"),
        ({"provider": "github", "secret": " \n"}, "secret"),
        ({"provider": "github", "secret": []}, "secret"),
        ({"provider": "github", "secret": "\ud800"}, "secret"),
        ({"provider": "github", "toleranceSeconds": 5}, "toleranceSeconds means nothing"),
        ({"provider": "slack", "toleranceSeconds": 0}, "toleranceSeconds"),
        ({"provider": "slack", "verifyToken": "x"}, "verifyToken means nothing"),
        ({"provider": "standard", "secret": "whsec_"}, "secret must be base64"),
        ({"provider": "standard", "secret": ["YWJj", "not base64!"]}, "secret must be base64"),
        ({"provider": "stripe", "secret": "sk_test_x"}, "signing secret"),
        ({"provider": "hmac"}, "header is required"),
        ({"provider": "hmac", "header": "x", "toleranceSeconds": 5}, "needs timestampHeader"),
        ({"provider": "basic"}, "username is required"),
        ({"provider": "basic", "username": "a:b"}, "username"),
        ({"provider": "basic", "username": "a", "eventHeader": "Authorization"}, "eventHeader"),
        ({"provider": "header", "header": "X-Key", "idHeader": "x-key"}, "idHeader"),
    ],
)
def test_a_bad_source_is_refused_naming_the_field_and_not_the_secret(fields, named):
    with pytest.raises(ValidationError, match=named) as caught:
        Source.model_validate({"secret": "hunter2"} | fields)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "fields",
    [
        {"provider": "meta", "secret": "hunter2", "verifyToken": "hunter3"},
        {"provider": "standard", "secret": ["hunter22", "hunter33"], "toleranceSeconds": 60},
        {"provider": "basic", "secret": "hunter2", "username": "sender"},
    ],
)
def test_a_source_that_was_read_shows_no_secret_and_can_be_sent_back(fields):
    stored = Source.model_validate(fields)
    shown = stored.model_dump_json()
    assert "hunter" not in shown + repr(stored)
    assert changed_source(stored, Source.model_validate_json(shown)).model_dump(context=REVEAL) == fields


@pytest.mark.parametrize(
    ("stored", "sent", "expected"),
    [
        ("old", ["new", HIDDEN], ["new", "old"]),
        (["a", "b"], [HIDDEN, "new", HIDDEN], ["a", "new", "b"]),
        (["a", "b"], ["new", HIDDEN], ["new", "b"]),
        (["a", "b"], HIDDEN, ["a", "b"]),
        (["a", "b"], "new", "new"),
        (["a", "b"], ["***#2"], ["b"]),
        (["a", "b"], ["***#2", "new", "***#1"], ["b", "new", "a"]),
    ],
)
def test_secrets_can_be_rotated_without_knowing_the_stored_ones(stored, sent, expected):
    assert changed_source(*(Source(provider="github", secret=each) for each in (stored, sent))).secret == expected


@pytest.mark.parametrize(
    ("sent", "stored", "cause"),
    [
        (Source(provider="github", secret=HIDDEN), None, "no such secret is stored"),
        (Source(provider="github", secret=["***#2"]), Source(provider="github", secret="a"), "no such secret"),
        (Source(provider="github", secret="***new"), Source(provider="github", secret="a"), "new secret alone"),
        (Source(provider="meta", secret="a", verify_token=HIDDEN), Source(provider="meta", secret="a"), "verifyToken"),
        (
            Source(provider="github", secret=[HIDDEN]),
            Source(provider="github", secret=["a", "b"]),
            "name those to keep",
        ),
        (Source(provider="standard", secret=HIDDEN), Source(provider="github", secret="not base64!"), "base64"),
    ],
)
def test_a_hidden_value_without_one_fitting_stored_value_is_an_error(sent, stored, cause):
    with pytest.raises(RequestError, match=cause):
        changed_source(stored, sent)
