"""Secrets and contact details in texts, records and files."""

import csv
import gzip
import html
import json
import random
import re
import string

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from driftline.core.config.settings import RedactSettings
from driftline.core.errors import InputError
from driftline.core.models.messages import Attachment, Message, Observation, Reply, Request, Tool, ToolCall
from driftline.redaction import (
    get_redactor,
    list_pseudonym_spellings,
    redact_file,
    restore_pseudonyms,
    scan_file,
    substitute_test_accounts,
)

from support.cli import read_rows, run_cli, write_rows

REDACTOR = get_redactor(RedactSettings())


def create_random_text(length, seed=0):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


KEY = "sk-" + create_random_text(40)
KEY_PREFIXES = ("sk-or-v1-", "xai-", "ghs_", "rk_live_", "ya29.")
PEM = "-----{} RSA PRIVATE KEY-----"
SENSITIVE = [
    *(("It fails with {}.", prefix + create_random_text(40)) for prefix in KEY_PREFIXES),
    ("鍵は{}です", KEY),
    ("https://hooks.slack.com/services/{}", "T0A1/B0B2/" + create_random_text(24)),
    ("https://api.shop.io/v1?key={}&page=2", create_random_text(24)),
    ("https://files.shop.io/a?sv=1&sig={}", create_random_text(30) + "%3D"),
    ("Authorization: Basic {}", create_random_text(22) + "=="),
    ("Cookie: sessionid={}; theme=dark", create_random_text(32)),
    ("x-api-key: {}", create_random_text(32)),
    ("aws_secret_access_key = {}", create_random_text(20) + "/" + create_random_text(19, 1)),
    ("AccountName=a;AccountKey={};EndpointSuffix=b", create_random_text(60) + "=="),
    ("Server=db;Uid=sa;Pwd={};", "Tr0ub4dor!"),
    ("Server=db;Uid=sa;Pwd={};", "Zx9!kk2"),
    ("[(b'x-api-key', b'{}')]", create_random_text(20)),
    ("redis://:{}@cache:6379", "p@ss:w0rd"),
    ("curl -u admin:{} https://shop.io", "letmein"),
    ("mysql -u root -p{} shop", "Zx81plum"),
    ("export PGPASSWORD={}", "swordfish"),
    ("password: {}", "swordfish"),
    ("Password: {} Please help.", "Summer2024!"),
    ("**Password:** {}", "Summer2024!"),
    ("My password is {}, I think.", "hunter2"),
    ("The wifi password is '{}'.", "bluewhale"),
    ("I changed my password to {} today", "N3w#pass"),
    ("Mein Passwort ist {}.", "Sonne1234"),
    ("密码是{}。", "abc12345"),
    ("<password>{}</password>", "s3cr3tpw"),
    ("connect(user='a', password='{}')", "correct horse battery staple"),
    ('{{"name": "DB_PASSWORD", "value": "{}"}}', "plumtree"),
    ("Password:\n{}", "Hunter2!"),
    ("The password is: {}", "Blue-Horse-42"),
    ("my password is {}.", "correcthorse"),
    ("mongodb+srv://app:{}@c0.shop.io/db", "p4ss/w0rd"),
    ("postgres://app:{}@db.shop.io/main", "p@ss9/w0rd"),
    ("My PIN is {}.", "4821"),
    (PEM.format("BEGIN") + "\n" + create_random_text(64) + "\n{}\n" + PEM.format("END"), create_random_text(10, 2)),
    (PEM.format("BEGIN") + "\n" + create_random_text(64) + "\n{}", create_random_text(30, 2)),
    ("Write to {}.", "sean.o'neill@post.co.uk"),
    ("Пишите на {}", "иван@почта.рф"),
    ("请联系{}谢谢", "li.wei@youxiang.cn"),
    ("https://shop.io/?to={}&x=1", "ana%40correo.es"),
    *(
        ("Try {} tomorrow.", phone)
        for phone in (
            "+14158672290", "+33 6 12 34 56 78", "+44 (0)20 7946 0958", "+91 98765 43210", "+81-3-1234-5678",
            "415.867.2290", "020 7946 0958", "07911 123456", "06 12 34 56 78", "090-1234-5678", "0412 345 678",
            "(11) 98765-4321", "0049 30 901820", "+55 (11) 98765-4321", "+7 (495) 123-45-67",
        )
    ),
    ("Phone: {}", "4158672290"),
    ("電話番号は{}です", "09012345678"),
    ("Card {} 12/29", "4539-1488-0343-6467"),
    ("Card {}", "6011000990139424"),
    ("Card {}", "2223 0031 2200 3222"),
    ("Pay {} NOW", "DE89 3704 0044 0532 0130 00"),
    ("Pay {}", "gb82west12345698765432"),
    ("SSN {}", "536 90 4399"),
    ("ssn={}", "536904399"),
    ("Mine is {}.", "AB 12 34 56 C"),
    ("Mine is {}.", "12345678Z"),
    ("Mine is {}.", "529.982.247-25"),
    ("我的是{}", "11010519491231002X"),
    ("Passport number: {}", "X4821973"),
    ("From {}:443", "81.2.69.142"),
    ("From [{}]:443", "2a00:1450:4009:81f::200e"),
]  # fmt: skip
HARMLESS = [
    "password = input('Password: ')\nname = input('Name: ')",
    'print("Password: " + password + " ok")',
    "def login(user: str, password: str, token: Optional[str] = None):",
    "User.query.filter_by(password=password).first()",
    "client = Client(api_key=settings.api_key, token=auth_token)",
    "if password == confirmation:",
    "API_KEY=${API_KEY} PASSWORD=<your password> SECRET_KEY=your-secret-key",
    "OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx",
    "postgres://user:password@db.shop.io/main",
    "Authorization: Bearer YOUR_ACCESS_TOKEN",
    "Your password is incorrect. The password is case-sensitive. Password: required",
    "The password is AES-256 encrypted, and the password is 8-12 characters. My password is forgotten.",
    '{"call_id": "4158672290", "case_id": "4539148803436467"}',
    "The secret is consistency. The secret to success: perseverance",
    '{"token": "Hello", "max_tokens": 4096, "password": null, "api_key": ""}',
    '{"password": {"type": "string", "description": "The password to use"}}',
    "Use sk-learn-pipeline-tutorial-part-2 as the slug.",
    "git clone git@github.com:shop/app.git; see logo@2x.png; y = x@w.transpose(0, 1)",
    "Bind 127.0.0.1, 10.0.0.5, 192.168.1.1, 0.0.0.0, ::1 or fe80::1; mask 255.255.255.0",
    "Chrome/120.0.6099.109, version 23.1.45.2, section 3.2.1.4, OID 1.3.6.1.4.1.311",
    "pi is 3.141592653589793 and 2^53 is 9007199254740992",
    "12345678 +87654321 = 99999999, up +1 250 000 000, at +37.774929, -122.419416",
    "Scores: 200 300 400 5000 and 0101 1010 1100",
    "On 01-02-2024 at 09:30:15 +0100, ZIP 02134-1234, ISBN 0-306-40615-2",
    "Order 212-664-7665, tracking number 4539148803436467, SKU 123-45-6789",
    "MAC 00:1A:2B:3C:4D:5E, sha256 " + "9f86d081884c7d65" * 4,
    "The iPhone 15 costs 1299.00; mobile 2019-2023 sales rose.",
    r"\frac{1}{2} \times \boxed{42} in C:\new\table",
]

FRAGMENTS = st.one_of(
    st.sampled_from([sentence.format(value) for sentence, value in SENSITIVE] + [value for _, value in SENSITIVE]),
    st.sampled_from([*HARMLESS, "user7@example.com", "redacted-key-1", "password", "token=", "\\", '"', "\n", "\t"]),
    st.text(max_size=4),
)
TEXTS = st.builds(str.join, st.sampled_from([" ", "\n", ", ", ""]), st.lists(FRAGMENTS, max_size=5))
KEYS = st.sampled_from(["text", "password", "api_key", "token", "phone", "ssn", "name", "value"])
VALUES = st.recursive(
    TEXTS | st.sampled_from([4539148803436467, 4158672290, 7, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)
SEEDED = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize(("sentence", "value"), SENSITIVE)
def test_value_replaced_at_any_encoding_depth(sentence, value):
    text = sentence.format(value)
    for depth in range(3):
        redacted = REDACTOR.redact_text(text)
        for _ in range(depth):
            redacted = json.loads(redacted)["text"]
        assert value[:6] not in redacted
        assert value[-5:] not in redacted
        assert list_pseudonym_spellings(Request(redacted))
        text = json.dumps({"text": text})


@pytest.mark.parametrize("text", HARMLESS)
def test_harmless_text_unchanged(text):
    observation = Observation(text, json.dumps({"text": text}))
    assert REDACTOR.redact_observation(observation) == observation
    assert REDACTOR.redact_observation(observation) is observation


@SEEDED
@given(TEXTS, TEXTS, VALUES)
def test_redaction_is_idempotent(prompt, response, value):
    redacted = REDACTOR.redact_observation(Observation(prompt, response, metadata={"extra": value}))
    assert REDACTOR.redact_observation(redacted) == redacted


@SEEDED
@given(VALUES, st.booleans())
def test_embedded_json_stays_valid(value, ascii_only):
    encoded = json.dumps(value, ensure_ascii=ascii_only)
    json.loads(REDACTOR.redact_text(encoded))
    json.loads(json.loads(REDACTOR.redact_text(json.dumps(encoded))))


@SEEDED
@given(VALUES, st.booleans())
@example({"phone": [7, 4158672290]}, False)
@example({"name": "ssn", "value": "536904399"}, False)
def test_prefilter_has_no_false_negative(value, ascii_only):
    if REDACTOR.create_scope().redact_value(value) != value:
        assert REDACTOR.may_match(json.dumps(value, ensure_ascii=ascii_only).encode())


@SEEDED
@given(TEXTS, TEXTS, TEXTS)
def test_request_is_independent_of_reply(prompt, system, response):
    observation = REDACTOR.redact_observation(Observation(prompt, response, system=system, metadata={"note": response}))
    request, replies = REDACTOR.redact_exchange(Request(prompt, system), [Reply(system), Reply(response)])
    assert observation.prompt == REDACTOR.redact_text(prompt)
    assert (observation.request, observation.reply) == (request, replies[1])


def test_every_field_is_redacted():
    call = ToolCall("pay", {"card": 4539148803436467, "password": "plumtree", "ana@correo.es": 1})
    observation = Observation(
        KEY,
        KEY,
        (call,),
        KEY,
        history=(Message("assistant", KEY, (call,)),),
        attachments=(Attachment("image", f"https://shop.io/a.png?token={KEY}"),),
        tools=(Tool("pay", KEY, {"default": KEY}),),
        parameters={"user": "ana@correo.es"},
        metadata={"phone": 4158672290, "body": '{"card": 4539148803436467, "pin": 4821}'},
    )
    redacted = REDACTOR.redact_observation(observation)
    encoded = msgspec.json.encode(redacted).decode()
    assert not [value for value in (KEY, "4539", "plumtree", "correo", "41586", "4821") if value in encoded]
    assert json.loads(redacted.metadata["body"])["card"] == redacted.tool_calls[0].arguments["card"]


def test_header_pair_is_redacted():
    logged = {"headers": [["x-api-key", create_random_text(20)]], "enum": ["api-key", "oauth"]}
    redacted = REDACTOR.redact_value(logged)
    assert redacted == logged | {"headers": [["x-api-key", *list_pseudonym_spellings(redacted)]]}


def test_recurring_secret_is_replaced():
    redacted = REDACTOR.redact_observation(Observation("password=Plum7tree", "Plum7tree is weak."))
    assert redacted.response == f"{list_pseudonym_spellings(redacted.prompt)[0]} is weak."


def test_new_pseudonym_avoids_existing():
    _, (reply,) = REDACTOR.redact_exchange(Request("Use redacted-key-1"), [Reply(KEY)])
    assert list_pseudonym_spellings(reply) == (reply.text,) != ("redacted-key-1",)


def test_contact_spellings_share_pseudonym():
    assert (
        REDACTOR.redact_text("Ana@Correo.es")
        == REDACTOR.redact_text("ana@correo.es")
        != REDACTOR.redact_text("eva@correo.es")
    )
    assert REDACTOR.redact_text("020 7946 0958") == REDACTOR.redact_text("+44 20 7946 0958")


@pytest.mark.parametrize("shape", ["p{}@correo.es", "+1 415 867 2{:03}", "81.2.{0}.9", "2a00:1450::{}:1"])
def test_distinct_values_get_distinct_pseudonyms(shape):
    redacted = REDACTOR.redact_text(", ".join(shape.format(number) for number in range(250)))
    assert len(list_pseudonym_spellings(Request(redacted))) == 250
    assert REDACTOR.redact_text(redacted) == redacted


def test_patterns_keep_and_enabled_settings():
    redactor = get_redactor(RedactSettings(patterns=(r"member (\w+-\d+)",), keep=("*@acme.example",)))
    assert re.fullmatch(
        r"member redacted-value-\d+, Help@acme.example", redactor.redact_text("member M-77, Help@acme.example")
    )
    assert redactor.redact_text("member redacted-value-1") == "member redacted-value-1"
    assert get_redactor(RedactSettings(enabled=False)).redact_text(KEY) == KEY
    with pytest.raises(InputError, match="regular expression"):
        get_redactor(RedactSettings(patterns=("(?<=a)b",)))


def test_account_mapping_round_trip():
    mapping = {"redacted-key-1": "test-key"}
    assert (
        substitute_test_accounts(Request("redacted-key-1 redacted-key-12"), mapping).prompt
        == "test-key redacted-key-12"
    )
    reply = restore_pseudonyms(Reply(tool_calls=(ToolCall("use", {"key": "test-key"}),)), mapping)
    assert reply.tool_calls[0].arguments == {"key": "redacted-key-1"}


def test_files_keep_format(tmp_path):
    rows = [{"note": "fine"}, {"passwords": ["plumtree"], "card": 4539148803436467}]
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=2))
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(write_rows(tmp_path / "rows", rows).read_bytes()))
    (tmp_path / "a.csv").write_text('note,password\n"two\nlines",\nx,plumtree\n')
    (tmp_path / "a.log").write_text(
        f"[INFO] up\n{PEM.format('BEGIN')}\n{create_random_text(64)}\n{create_random_text(64)}\n\nsaw {KEY}\n"
    )
    for name, lines in {"a.json": [7, 9], "a.jsonl.gz": [2, 2], "a.csv": [4], "a.log": [3, 6]}.items():
        out = tmp_path / "out" / name.removesuffix(".gz")
        assert [finding.line for finding in redact_file(tmp_path / name, out).findings] == lines
        assert scan_file(out).found == 0
    assert json.loads((tmp_path / "out/a.json").read_text()) == read_rows(tmp_path / "out/a.jsonl")
    with (tmp_path / "out/a.csv").open(newline="") as table:
        rows = list(csv.reader(table))[1:]
    assert rows == [["two\nlines", ""], ["x", *list_pseudonym_spellings(rows)]]


def test_redacted_html_scans_clean(tmp_path):
    texts = [REDACTOR.redact_text(sentence.format(value)) for sentence, value in SENSITIVE] + HARMLESS
    texts += ['api_key = os.environ["KEY"]', "user42@example.co…"]
    (tmp_path / "a.html").write_text("".join(f"<pre>{html.escape(text)}</pre>\n" for text in texts), encoding="utf-8")
    assert scan_file(tmp_path / "a.html").findings == ()


def test_command_reports_locations_only(tmp_path):
    log = write_rows(tmp_path / "log.jsonl", [{"prompt": "hi", "response": KEY}])
    output = run_cli("redact", log, "--check", expected_exit_code=1).stdout
    assert "log.jsonl:1: key" in output
    assert KEY not in output
    assert json.loads(run_cli("redact", log, "--check", "--json", expected_exit_code=1).stdout)["found"] == 1
    run_cli("redact", log, "--out", log, expected_exit_code=2)
    run_cli("redact", log, "--out", "redacted.jsonl", expected_exit_code=0)
    run_cli("redact", "redacted.jsonl", "--check", expected_exit_code=0)


def test_scan_file_uses_configured_patterns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Member ZX-4411 called.\n")
    assert scan_file("notes.txt").found == 0
    (tmp_path / "driftline.yaml").write_text("redact: {patterns: ['ZX-[0-9]+']}\n")
    assert scan_file("notes.txt").found == 1


def test_suite_scans_clean(tmp_path):
    texts = [sentence.format(value) for sentence, value in SENSITIVE] + HARMLESS
    log = write_rows(tmp_path / "log.jsonl", [{"prompt": text, "response": text} for text in texts])
    run_cli("suite", log, "--all-cases", "--out", tmp_path / "suite.json", expected_exit_code=0)
    assert scan_file(tmp_path / "suite.json").findings == ()


@pytest.mark.parametrize("content", [KEY.encode("utf-16"), gzip.compress(create_random_text(500).encode())[:-20]])
def test_unreadable_file_is_error(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(InputError):
        scan_file(tmp_path / "log")
