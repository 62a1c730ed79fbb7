"""Reading and writing mail, the quota, and which addresses a feed may have."""

import asyncio
import base64
import subprocess
import sys
from email import message_from_bytes
from email.utils import getaddresses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.sources.google import composing, letters
from services.sources.google.calls import Quota
from services.sources.subscriptions import fetching
from services.sources.subscriptions.fetching import is_public
from shared.contracts.google import GMAIL_SEND
from shared.errors import Invalid, NotAllowed


def part(kind, body, more=""):
    head = f"Content-Type: {kind}\r\nContent-Transfer-Encoding: base64\r\n{more}\r\n"
    return head.encode() + base64.encodebytes(body)


def multipart(kind, *parts):
    body = b"".join(f"--{kind}\r\n".encode() + each + b"\r\n" for each in parts)
    return f"Content-Type: multipart/{kind}; boundary={kind}\r\n\r\n".encode() + body + f"--{kind}--\r\n".encode()


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", "café “€5”"),
        ("koi8-r", "koi8-r", "Привет"),
        ("ISO-2022-JP", "iso-2022-jp", "こんにちは"),
        ("Shift_JIS", "cp932", "会議①"),
        ("gb2312", "gbk", "你好 喆"),
        ("ks_c_5601-1987", "cp949", "안녕"),
        ("x-unknown", "utf-8", "naïve"),
    ],
)
def test_legacy_character_sets(label, codec, text):
    assert letters.body_of(letters.parse(part(f"text/plain; charset={label}", text.encode(codec)))) == text


def test_encoded_raw_and_malformed_headers():
    raw = "From: =?iso-8859-1?q?J=F6rg?= <j@example.org>\r\nTo: a@, <\r\nCc: Zoë <z@example.org>\r\nDate: soon\r\n"
    raw += "Subject: =?utf-8?b?5pel5pys?=\r\n =?koi8-r?b?8NLJ18XU?=\r\n\r\n"
    assert letters.headers_of(letters.parse(raw.encode())) == {
        "From": "Jörg <j@example.org>",
        "To": "a@, <",
        "Cc": "Zoë <z@example.org>",
        "Subject": "日本Привет",
        "Date": "soon",
    }


def test_html_only_and_nested_mail():
    html = b'<style>p{}</style><![if x]><p>One &amp;\n two</p><ul><li><a href="https://e.org/">three</a></ul>'
    related = multipart("related", part("text/html", html), part("image/png", b"png"))
    enclosed = b"Content-Type: message/rfc822\r\n\r\nSubject: Inner\r\n\r\nEnclosed."
    notes = part("text/plain", b"notes", "Content-Disposition: attachment; filename*=utf-8''%C3%A9.txt\r\n")
    mail = letters.parse(
        multipart("mixed", multipart("alternative", part("text/plain", b" "), related), notes, enclosed)
    )
    assert letters.body_of(mail) == (
        "One & two\n\n- three <https://e.org/>\n\n--- Enclosed message ---\nSubject: Inner\n\nEnclosed."
    )
    assert [*letters.attachments_of(mail)] == ["unnamed (image/png, 3 bytes)", "é.txt (text/plain, 5 bytes)"]


def test_an_approval_shows_both_versions_of_a_draft_where_they_differ():
    raw = b"To: a@example.org\r\n" + multipart("alternative", part("text/plain", b"yes"), part("text/html", b"no"))
    assert "yes\n\n--- Other mail programs show ---\nno" in composing.review(raw, "me@example.com", None)[1]


def test_a_long_message_id_stays_whole():
    long = f"<{'a' * 120}@example.org>"
    headers = [{"name": "Message-Id", "value": long}, {"name": "From", "value": '"Lee, Ann" <ann@bücher.example>'}]
    raw = composing.compose(GMAIL_SEND.parse({}), "me@example.com", "", {"payload": {"headers": headers}}, {})
    assert f"In-Reply-To: {long}\r\n".encode() in raw and b'To: "Lee, Ann" <ann@xn--bcher-kva.example>' in raw


def test_every_recipient_survives_wherever_a_line_ends():
    for length in range(1, 100):
        to = [f'"Lee, {"a" * length}" <a@example.org>', "Zoë <z@example.org>", "c@example.org"]
        raw = composing.compose(GMAIL_SEND.parse({"to": to}), "me@example.com", "", None, {})
        written = getaddresses([" ".join(message_from_bytes(raw)["To"].split())])
        assert [address for _, address in written] == ["a@example.org", "z@example.org", "c@example.org"]


PIECES = st.sampled_from(["=?utf-8?q?", "=0A", "=0D", "?=", "Bcc: x@e.org", " ", "é", "\n", "\u2028", '"', "=3D=3F"])


@given(*[st.lists(PIECES).map("".join)] * 2)
def test_no_subject_or_name_adds_a_header(subject, name):
    try:
        request = GMAIL_SEND.parse({"to": f'"{name}" <a@example.org>', "subject": subject})
        raw = composing.compose(request, "me@example.com", "", None, {})
    except Invalid:
        return
    usual = {"From", "To", "Subject", "Date", "Content-Type", "Content-Transfer-Encoding", "MIME-Version"}
    assert set(letters.parse(raw).keys()) == usual


def test_a_backlog_of_5000_reads_stays_inside_the_quota():
    quota, now, times = Quota(), 0.0, []
    while len(times) < 5000:
        wait = quota.take(20, 4500, now)
        times += [now] * (not wait)
        now += wait + 0.01
    assert min(later - earlier for earlier, later in zip(times, times[225:], strict=False)) > 60 and now < 24 * 60


PRIVATE = "127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1"
PRIVATE += " ::1 :: fe80::1 fd00:ec2::254 192.0.0.192 fec0::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: ff02::1"


def test_only_public_addresses_pass():
    assert not [*filter(is_public, PRIVATE.split())]
    assert all(map(is_public, ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8"]))


def test_the_owners_host_may_not_turn_private_after_it_was_public(monkeypatch):
    verdicts, asked = iter([True]), []
    monkeypatch.setattr(fetching, "is_public", lambda _: next(verdicts, False))

    async def redirect(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 302 Found\r\nLocation: /inner\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async def fetch():
        async with await asyncio.start_server(redirect, "127.0.0.1", 0) as server:
            await fetching.fetch(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/", {}, [], by_owner=True)

    with pytest.raises(NotAllowed):
        asyncio.run(fetch())
    assert len(asked) == 1


def test_no_heavy_library_loads_with_the_service():
    code = "import sys, services.sources.app; print({'googleapiclient', 'httplib2', 'feedparser'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "header",
    ["Subject: =?utf-7?q?+2AA-?=", 'Content-Type: text/plain; a="=?utf-7?q?+2AA-?="', "Content-Type: text/plain; a*"],
)
def test_a_header_that_the_parser_raises_on_leaves_the_mail_readable(header):
    message = letters.parse(f"From: a@example.org\r\n{header}\r\n\r\nHello.".encode())
    assert letters.headers_of(message)["From"] == "a@example.org" and letters.body_of(message) == "Hello."
    assert letters.decoded(header).encode()


@pytest.mark.parametrize(
    "markup", ["<!-- 4711 -->", "<style>4711</style>", '<p title="4711">', "</p 4711>", '<img src="data:,4711">']
)
def test_an_approval_shows_what_html_would_hide(markup):
    raw = b"To: a@example.org\r\n" + part("text/html", f"<p>Thanks.</p>{markup}".encode())
    assert "4711" in composing.review(raw, "me@example.com", None)[1]
