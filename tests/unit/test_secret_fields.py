import html
import json
import random
import string
from typing import Annotated
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.model.base import Model
from shared.model.echoes import EchoBlanker
from shared.model.secrecy import REVEAL, NotStored, Secrecy, secret_texts
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import SecretUrl, display_url

STORED = "https://ada:pw@a.test/services/T0/B0/x7Kq92LmZp0aVb31?v=2&sig=abc"


class Login(Model):
    user: str
    password: Annotated[str, Secrecy()]


class Settings(SubscriberSettings):
    login: Login


def test_a_new_secret_field_is_hidden_in_every_dump_without_code_of_its_own():
    settings = Settings(url=STORED, headers={"A": "Bearer header-value"}, login=Login(user="u", password="hunter2"))
    shown = f"{settings.model_dump()} {settings.model_dump_json()} {settings!r} {settings}"
    assert [each for each in ("hunter2", "header-value", "x7Kq92", "abc", ":pw") if each in shown] == []
    assert {"hunter2", "header-value", "x7Kq92LmZp0aVb31", "abc", "pw"} <= set(secret_texts(settings))
    assert Settings.model_validate_json(settings.model_dump_json(context=REVEAL)) == settings


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        *(
            (each, each)
            for each in ("", "/", "/api/v2/order-events/", "/IncomingWebhook/42", "/hooks/stripe_v1.php?debug")
        ),
        ("/api/webhooks/123456789012345678/aB3-x_9ZqLk20fTTw", "/api/webhooks/***/***"),
        ("/bot123456:ABC-DEF1234ghIkl/sendMessage", "/***/sendMessage"),
        ("/hooks/catch/123456/b7x2k9q/", "/hooks/catch/***/***/"),
        ("/webhook/0c5e1f9a-7a3b-4c1d-9e2f-5b6a7c8d9e0f", "/webhook/***"),
        ("/hooks/catch/123456/bouqzxe/", "/hooks/catch/***/***/"),
        ("/notifications/qowiemfuralzopa", "/notifications/***"),
        ("/with/key/correcthorse", "/with/key/***"),
        ("/a?x=1&y=&c2VjcmV0dG9rZW4=#f", "/a?x=***&y=&***#***"),
    ],
)
def test_a_display_url_keeps_words_and_hides_tokens(path, shown):
    assert display_url(f"https://a.test{path}") == f"https://a.test{shown}"


@pytest.mark.parametrize("alphabet", [string.ascii_letters, string.ascii_lowercase, string.hexdigits, string.digits])
@pytest.mark.parametrize("length", [16, 24, 32])
def test_no_random_token_is_shown(alphabet, length):
    tokens = ["".join(random.Random(seed).choices(alphabet, k=length)) for seed in range(500)]
    assert {display_url(f"https://a.test/{token}") for token in tokens} == {"https://a.test/***"}


@given(st.sampled_from(["", "u@", "u:p@", "u:@", ":p@", "x7Kq92LmZp:p@"]), st.text("aB7/?=&#%:@-", max_size=30))
def test_a_display_url_is_stable_and_restores_its_url(login, rest):
    url = f"https://{login}a.test/{rest}"
    assert display_url(display_url(url)) == display_url(url)
    assert SecretUrl().restored(display_url(url), url) == url


def test_a_display_url_can_be_edited_around_its_hidden_parts():
    edited = "https://ada:***@a.test/services/T0/B0/***/more?sig=***&v=3"
    assert (
        SecretUrl().restored(edited, STORED) == "https://ada:pw@a.test/services/T0/B0/x7Kq92LmZp0aVb31/more?sig=abc&v=3"
    )


@pytest.mark.parametrize(
    "change",
    [("a.test", "b.test"), ("a.test", "a.test:8443"), ("https", "http"), ("ada", "bob"), ("sig=", "s="), ("B0", "B1")],
)
def test_a_hidden_part_stays_with_its_host_and_its_place(change):
    with pytest.raises(NotStored):
        SecretUrl().restored(display_url(STORED).replace(*change), STORED)


@pytest.mark.parametrize(
    "escape", [str, json.dumps, html.escape, quote, lambda text: json.dumps(text).replace("/", "\\/")]
)
def test_an_echoed_secret_is_blanked_however_it_is_escaped(escape):
    secret = 'se/cr+et"é<value'
    assert EchoBlanker([secret]).blank(f"got {escape(secret)}".encode()).strip(b'got "') == b"***"


def test_a_secret_that_the_cut_runs_through_is_blanked():
    assert EchoBlanker(["secret-value", "2"]).blank(b"2 secr secret-va".rjust(4096)).strip() == b"2 secr ***"
