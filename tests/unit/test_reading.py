import base64
import json
import random
from urllib.parse import quote, quote_plus, urlencode

import pytest
from urllib3 import encode_multipart_formdata

from shared.body.reading import Body, read
from shared.body.syntax import Unreadable

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"


def multipart(*parts):
    return b"".join(b"--b\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % part for part in parts) + b"--b--\r\n"


def fields(data, content_type=FORM):
    reading = read(Body(data, content_type))
    assert (reading.untouched, reading.encoding_error) == ((data, content_type), None)
    return json.loads(reading.text)


def refusal(data, content_type=FORM):
    with pytest.raises(Unreadable) as caught:
        read(Body(data, content_type))
    return caught.value.status, caught.value.code


@pytest.mark.parametrize(
    "text",
    [
        '<?xml version="1.0"?><u><email>x</email></u>',
        '<u id="1">a&amp;b=c</u>',
        "email: x\nnote: a=b",
        "email: a=b",
        "a=1 email=x",
        'level=info msg="signed in" user.email="x"',
        "a=1\temail=x",
        "a=1;email=x",
        "a=1; email = x",
        "a=1,email=x",
        "a=1|email=x",
        "a=1&amp;email=x",
        "a=1&b=2 email=x",
        "a=1\nemail=x\n",
        "a=1\r\nwrite to x",
        "id,email,note\n1,x,a=b",
        "1,x,a=b",
        "Please set email=x",
        "User(email='x')",
        "User[email=x]",
        "https://shop.test/?email=x",
        "?email=x",
        "=SUM(A1),x",
        "%7B%22email%22%3A%22x%22%7D=",
        "eyJlbWFpbCI6IngifQ==",
        "eyJlbWFpbCI6Inh5In0=\n",
        "YUBiLmM=",
    ],
)
def test_text_that_only_holds_an_equals_sign_is_no_form(text):
    assert refusal(text.encode()) == (415, "unsupported_body")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("text=hello world", {"text": "hello world"}),
        ("text=Hi, you; see https://shop.test/?a=b", {"text": "Hi, you; see https://shop.test/?a=b"}),
        ("a=1&&flag&b=\r\n", {"a": "1", "flag": "", "b": ""}),
        ("\ufeffgröße=5%", {"größe": "5%"}),
        ("comment=", {"comment": ""}),
        ("orderId=", {"orderId": ""}),
        ("sig=YQ==&q=a=b", {"sig": "YQ==", "q": "a=b"}),
        ("card[number]=1&ids[]=2&ctl$a.b=3", {"card[number]": "1", "ids[]": "2", "ctl$a.b": "3"}),
        ('payload={"text":\n"a=1, b=2"}', {"text": "a=1, b=2"}),
        ("charset=windows-1252&name=Ren%E9+%80", {"charset": "windows-1252", "name": "René €"}),
        ("%96%BC=%83A&_charset_=Shift_JIS", {"名": "ア", "_charset_": "Shift_JIS"}),
        ("charset=large&a=%C3%A9", {"charset": "large", "a": "é"}),
        ("charset=utf-16&a=%C3%A9", {"charset": "utf-16", "a": "é"}),
        ("charsets=[1]&a=%C3%A9", {"charsets": "[1]", "a": "é"}),
    ],
)
def test_a_form_is_read_as_people_and_programs_write_it(text, expected):
    assert fields(text.encode()) == expected


def test_a_forms_own_charset_comes_before_the_one_in_its_content_type():
    assert fields(b"a=\xe9%E9", f"{FORM}; charset=latin-1")["a"] == "éé"
    assert fields(b"a=%E9&charset=latin-1", f"{FORM}; charset=utf-8")["a"] == "é"


def test_whatever_an_encoder_writes_reads_back_and_base64_never_does():
    chance = random.Random(1)
    for _ in range(500):
        texts = ["".join(chance.choices("aZ9 =&;,:|%+-_[]/?é日\n\r\t<{", k=chance.randrange(12))) for _ in range(6)]
        form = {f"f{number}{quote(texts[number + 3])}": texts[number] for number in range(3)}
        assert fields(urlencode(form, quote_via=chance.choice([quote, quote_plus])).encode()) == form
        assert fields(*encode_multipart_formdata(form, "b")) == form
        encode = chance.choice([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
        assert refusal(encode(chance.randbytes(chance.randrange(10, 200)))) == (415, "unsupported_body")


def test_inbound_mail_is_read_in_its_charsets_with_its_files_described():
    mail = b"Content-Type: multipart/mixed; boundary=bb\r\n\r\n--bb\r\n\r\nhi\r\n--bb--"
    data = multipart(
        (b'name="headers"', mail),
        (b'name="text"', b"Ren\xe9"),
        (b'name="html"\r\nContent-Type: text/html; charset=koi8-r', "да".encode("koi8-r")),
        (b'name="subject"\r\nContent-Transfer-Encoding: base64', b"w6k="),
        (b'name="charsets"', b'{"text":"iso-8859-1","html":"utf-8"}'),
        (b'name="file"; filename="\xc3\xa9.eml"\r\nContent-Type: message/rfc822', mail),
        (b"name=file; filename*=UTF-8''%C3%A9.png\r\nContent-Type: image/png", b"\xff\r\n"),
    )
    form = fields(data, MULTIPART)
    assert [form[name] for name in ("headers", "text", "html", "subject")] == [mail.decode(), "René", "да", "é"]
    assert form["file"] == [
        {"filename": "é.eml", "contentType": "message/rfc822", "size": len(mail)},
        {"filename": "é.png", "contentType": "image/png", "size": 3},
    ]
    assert read(Body(data, MULTIPART)).has_files


@pytest.mark.parametrize(("content", "has_files"), [(b"", False), (b"x", True)])
def test_a_file_without_a_name_counts_only_if_it_has_content(content, has_files):
    assert read(Body(multipart((b'name="a"; filename=""', content)), MULTIPART)).has_files == has_files


@pytest.mark.parametrize(
    ("data", "content_type", "code"),
    [
        (b"a=x%E9", FORM, "invalid_encoding"),
        (b"a=x\xe9", FORM, "invalid_encoding"),
        (multipart((b'name="a"', b"x\xe9")), MULTIPART, "invalid_encoding"),
        (multipart((b"name=a\r\nContent-Type: text/plain; charset=odd", b"x\xe9")), MULTIPART, "unsupported_charset"),
    ],
)
def test_text_that_cannot_be_decoded_is_replaced_and_reported(data, content_type, code):
    reading = read(Body(data, content_type))
    assert (json.loads(reading.text), reading.encoding_error.code) == ({"a": "x\ufffd"}, code)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (multipart((b"name=a", b"1")) + b"email=x", "invalid_form"),
        (multipart((b"name=a", b"1")) * 2, "invalid_form"),
        (multipart((b"name=a", b"1")).replace(b"--b", b"--c"), "invalid_form"),
        (multipart((b"name=a\r\nemail x", b"1")), "invalid_form"),
        (multipart((b"other=a", b"1")), "invalid_form"),
        (multipart((b"name=a\r\nContent-Type: multipart/mixed; boundary=c", b"--c--")), "invalid_form"),
        (multipart(*[(b"name=a\r\nContent-Type: a/b; charset=c%d" % n, b"1") for n in range(21)]), "invalid_form"),
        (multipart((b"name*0=a; name*=b", b"1")), "invalid_header"),
        (multipart((b"name=a" + b";" * 31, b"1")), "invalid_header"),
    ],
    ids=range(9),
)
def test_a_malformed_multipart_form_is_refused(data, code):
    assert refusal(data, MULTIPART) == (400, code)


def test_a_parameter_that_is_both_whole_and_in_sections_is_refused():
    assert refusal(b"{}", "application/json; charset*0=a; charset*=b") == (400, "invalid_header")


@pytest.mark.parametrize(
    ("form_of", "content_type"),
    [
        (lambda count: b"&".join([b"a=1"] * count), FORM),
        (lambda count: multipart(*[(b"name=a", b"1")] * count), MULTIPART),
    ],
)
def test_a_form_may_have_ten_thousand_fields_and_no_more(form_of, content_type):
    assert len(fields(form_of(10_000), content_type)["a"]) == 10_000
    assert refusal(form_of(10_001), content_type) == (400, "invalid_form")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("application/cloudevents+json", "application/cloudevents+json"),
        ('application/vnd.api+JSON; Charset="utf-16"; v=2', "application/vnd.api+JSON; Charset=utf-8; v=2"),
        ('application/ld+json; profile="a;charset=b"', 'application/ld+json; profile="a;charset=b"'),
        ("application/json; charset=latin-1", "application/json"),
        (FORM, "application/json"),
        (None, "application/json"),
    ],
)
def test_an_edited_body_keeps_a_json_media_type(before, after):
    assert Body(b"{}", before).with_json('"é"') == ('"é"'.encode(), after)
