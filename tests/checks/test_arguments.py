import random
import uuid
from datetime import datetime, timedelta

import pytest

from driftline.checks.arguments import ArgumentDifference, ResultTexts, compare_arguments
from driftline.core.models.messages import Reply, Request, Tool, ToolCall

from support.checks import check_reply, get_levels

FIRST_UUID, SECOND_UUID = "3f2b8c1e-5a47-4d90-9c3e-7b1a2d4e6f80", "9a1c7e52-0b3d-4f68-8e21-c5d4b3a29170"
SCHEMA = {
    "properties": {
        "city": {"type": "string"},
        "unit": {"$ref": "#/$defs/unit"},
        "days": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "hourly": {"type": "boolean"},
        "cc": {"type": "array"},
        "amount": {"type": "number"},
    },
    "required": ["city"],
    "$defs": {"unit": {"enum": ["celsius", "fahrenheit"], "default": "celsius"}},
}


def find_paths(baseline, candidate, **options):
    return [difference.path for difference in compare_arguments(baseline, candidate, **options)]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("city", "Oslo", " oslo"),
        ("city", "San Francisco, CA", "San Francisco"),
        ("city", "New York City", "NYC"),
        ("city", "New York City", "New York"),
        ("environment", "production", "prod"),
        ("amount", 1250.5, "$1,250.50"),
        ("id", 7, "7"),
        ("enabled", True, "true"),
        ("date", "2027-03-04", "March 4th, 2027"),
        ("date", "2027-03-24", "24.03.2027"),
        ("start", "2027-03-04T15:00:00Z", "2027-03-04 3 PM"),
        ("phone", "+47 22 33 44 55", "+4722334455"),
        ("query", "cheap flights to Oslo", "Oslo cheap flight"),
        ("searchQuery", "refund policy", "what is the policy on refunds"),
        ("idempotency_key", "a81f", "77c0"),
        ("reference", FIRST_UUID, SECOND_UUID),
        ("reason", "damaged", "The item arrived broken"),
        ("body", "Your refund of $50 arrives on 3 May.", "Expect 50 dollars back by May 3rd. Thank you!"),
        ("to", ["a@example.org", "b@example.org"], ["B@example.org", "a@example.org", "a@example.org"]),
        ("items", [{"sku": "A1"}, {"sku": "B2"}], [{"sku": "B2"}, {"sku": "a1"}]),
        ("filter", '{"a": 1, "b": 2}', {"b": 2, "a": 1.0}),
    ],
)
def test_equivalent_values_match(name, old, new):
    assert find_paths({name: old}, {name: new}) == find_paths({name: new}, {name: old}) == []


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("amount", 50, 5000),
        ("amount", "50", "-50"),
        ("amount", "$50", "€50"),
        ("id", "007", "7"),
        ("id", "A-12", "A-13"),
        ("country", "Niger", "Nigeria"),
        ("city", "New York", "York"),
        ("city", "Portland, OR", "Portland, ME"),
        ("product", "Phone 15", "Phone 15 Pro"),
        ("cabin", "economy", "basic economy"),
        ("permission", "r", "rw"),
        ("recipient", "Ann", "Ann, Bob"),
        ("password", "Tulip", "tulip"),
        ("date", "2027-03-04", "2026-03-04"),
        ("start", "2027-03-04T15:00:00+01:00", "2027-03-04T15:00:00-01:00"),
        ("condition", "age > 30", "age < 30"),
        ("url", "https://example.org/a", "https://example.org/b"),
        ("query", "cheap flights to Oslo", "cheap flights to Bergen"),
        ("query", "refund policy", "office hours"),
        ("query", "SELECT name FROM users WHERE active", "SELECT name FROM users WHERE admin"),
        ("command", "remove the build directory now", "remove the home directory now"),
        ("body", "We meet on 3 May in the lobby.", "See you in the lobby on May 4."),
        ("body", "Move it from 10 to 20 please.", "Move it from 20 to 10 please."),
        ("body", "You will get two tickets for the show.", "You will get three tickets for the show."),
        ("body", "Your request was approved today.", "Your request was not approved today."),
        ("body", "Please hand the keys to Ann today.", "Please hand the keys to Bob today."),
        ("body", "The report is ready.", "The report is ready at https://example.org/x."),
        ("body", "Write to user1@example.com soon.", "Please contact user2@example.com."),
        ("body", "Use redacted-key-12345678901234 here.", "Use redacted-token-12345678901234 here."),
        ("to", ["a@example.org"], ["a@example.org", "b@example.org"]),
        ("body", "Your refund is $50 in total.", "Your refund is €50 in total."),
        ("size", [3, 4], [4, 3]),
        ("stops", ["Oslo", "Bergen"], ["Bergen", "Oslo"]),
    ],
)
def test_distinct_values_differ(name, old, new):
    assert find_paths({name: old}, {name: new})
    assert find_paths({name: new}, {name: old})


@pytest.mark.parametrize(
    ("old", "new", "request_text", "expected"),
    [
        ({}, {"unit": "celsius"}, "", []),
        ({"unit": "celsius"}, {}, "Use celsius.", []),
        ({}, {"unit": "fahrenheit"}, "", ["unit"]),
        ({"unit": "celsius"}, {"unit": "Celsius"}, "", ["unit"]),
        ({"days": 3}, {}, "Weather?", []),
        ({"days": 3}, {"days": None}, "For three days.", ["days"]),
        ({}, {"days": 3}, "For 3 days.", []),
        ({"hourly": True}, {}, "Weather?", []),
        ({"hourly": True}, {}, "Hourly, please.", ["hourly"]),
        ({}, {"cc": ["x@example.org"]}, "", ["cc"]),
        ({}, {"cc": ["x@example.org"]}, "Copy x@example.org.", []),
        ({"amount": 20}, {}, "", ["amount"]),
        ({}, {"undeclared": 1}, "", ["undeclared"]),
        ({}, {"city": None}, "", ["city"]),
    ],
)
def test_one_sided_argument_follows_schema(old, new, request_text, expected):
    city = {"city": "Oslo"}
    assert find_paths(city | old, city | new, schema=SCHEMA, request_text=request_text) == expected


def test_renamed_argument_differs():
    assert compare_arguments({"id": 7}, {"order": 7}) == [
        ArgumentDifference("id", 7, None),
        ArgumentDifference("order", None, 7),
    ]


@pytest.mark.parametrize("path", ["items", "items.note", "items[*].note", "$.items[0].note"])
def test_ignored_path_is_skipped(path):
    old, new = ({"items": [{"note": value}], "count": value} for value in (1, 2))
    assert find_paths(old, new) == ["items[0].note", "count"]
    assert find_paths(old, new, ignored_paths=[path]) == ["count"]


def test_known_uuid_differs():
    old, new = {"file_id": FIRST_UUID}, {"file_id": SECOND_UUID}
    listing = ResultTexts(earlier=f"{FIRST_UUID} {SECOND_UUID}")
    assert find_paths(old, new, request_text=f"Delete {FIRST_UUID}") == ["file_id"]
    assert find_paths(old, new, results=(listing, listing)) == ["file_id"]
    assert find_paths(old, new, results=(ResultTexts(earlier=FIRST_UUID), ResultTexts(earlier=SECOND_UUID))) == []


def test_dictated_text_differs():
    old, new = {"title": "Lunch"}, {"title": "Meal with Ann"}
    assert find_paths(old, new, request_text="Add 'Lunch' with Ann.") == ["title"]
    assert find_paths(old, new, request_text="Add lunch with Ann.") == []


def test_tool_supplied_item_matches():
    old, new = {"guests": ["a@example.org"]}, {"guests": ["a@example.org", "me@example.org"]}
    result = ResultTexts(own="guests: a@example.org, me@example.org")
    assert find_paths(old, new, results=(result, result)) == []
    assert find_paths(old, new, results=(ResultTexts("guests: a@example.org", result.own), result)) == ["guests"]


@pytest.mark.parametrize(
    ("request_text", "earlier", "expected"),
    [("Pay it.", "due: none", True), ("Pay it tomorrow.", "due: none", False), ("Pay it.", "due: 4 March 2027", False)],
)
def test_invented_date_is_arbitrary(request_text, earlier, expected):
    results = ResultTexts(earlier=earlier), ResultTexts(earlier=earlier)
    [difference] = compare_arguments(
        {"date": "2027-03-04"}, {"date": "2027-01-01"}, request_text=request_text, results=results
    )
    assert difference.is_arbitrary == expected


@pytest.mark.parametrize(
    ("request_text", "new", "expected"),
    [
        ("Pay it in March.", "2027-03-20", True),
        ("Pay it in March.", "2027-04-04", False),
        ("Pay it at the start of March.", "2027-03-20", False),
    ],
)
def test_day_in_named_month_is_arbitrary(request_text, new, expected):
    results = ResultTexts(earlier="due: none"), ResultTexts(earlier="due: none")
    [difference] = compare_arguments({"date": "2027-03-04"}, {"date": new}, request_text=request_text, results=results)
    assert difference.is_arbitrary == expected


def make_message(generator, amount, date, recipient, order):
    parts = [
        generator.choice(["we refund ${:,.2f}", "you get {} dollars"]).format(amount),
        "on " + date.strftime(generator.choice(["%Y-%m-%d", "%B %d, %Y", "%d %b %Y"])),
        f"with a copy to {generator.choice([str.upper, str.lower])(recipient)}",
        f"for order {order}",
    ]
    generator.shuffle(parts)
    key = uuid.UUID(int=generator.getrandbits(128))
    return {"body": generator.choice(["Hello, ", "Good news: "]) + " and ".join(parts) + ".", "reference": str(key)}


def test_rewording_hides_no_value():
    generator = random.Random(13)
    for _ in range(200):
        date = datetime(2027, 1, 1) + timedelta(days=generator.randrange(700))
        amount, number = generator.randrange(1, 10**6) / 4, generator.randrange(10**5)
        values = [amount, date, f"a{number}@example.org", f"W{number}"]
        changes = [amount + 1, date + timedelta(days=generator.randint(1, 800)), "b@example.org", f"W{number + 1}"]
        baseline = make_message(generator, *values)
        assert find_paths(baseline, make_message(generator, *values)) == []
        for index, change in enumerate(changes):
            changed = make_message(generator, *values[:index], change, *values[index + 1 :])
            assert find_paths(baseline, changed) == ["body"]


def make_json(generator, depth=0):
    keys = ["id", "query", "body", "default", "enum", "properties", "required", "anyOf", "$ref", "items"]
    kind = generator.randrange(5 if depth < 3 else 3)
    if kind == 0:
        return generator.choice([None, True, 0, -1.5, 10**30])
    if kind < 3:
        pieces = ["", " ", "7", "May", ":", "-", "pm", "@", "a.b", "İ", "http://", "{", "[", "#/", "99/99/2027", "\n"]
        return "".join(generator.choices(pieces, k=generator.randrange(8)))
    children = [make_json(generator, depth + 1) for _ in range(generator.randrange(4))]
    return children if kind == 3 else {generator.choice(keys): child for child in children}


def test_random_json_is_compared():
    generator = random.Random(4)
    for _ in range(2000):
        name, schema = generator.choice(["id", "query", "body", "city"]), make_json(generator)
        old, new = ({name: make_json(generator)} for _ in range(2))
        differences = compare_arguments(old, new, schema={"properties": {name: schema}}, request_text=str(schema))
        assert all(difference.path.startswith(name) and difference.old != difference.new for difference in differences)


def make_reply(*arguments):
    return Reply("", tuple(ToolCall("get_weather", item) for item in arguments))


def test_single_call_uses_schema():
    request = Request("Weather in Oslo and Bergen?", tools=(Tool("get_weather", parameters=SCHEMA),))
    baseline = make_reply({"city": "Oslo"}, {"city": "Bergen"})
    assert (
        check_reply(request, baseline, make_reply({"city": "bergen", "days": 1}, {"city": "Oslo, NO"})).findings == ()
    )
    changed = make_reply({"city": "bergen", "unit": "fahrenheit"}, {"city": "oslo"})
    [finding] = check_reply(request, baseline, changed).findings
    assert (finding.signal, finding.level, finding.where) == ("tool_call", "suspect", "get_weather.unit")


def test_varying_argument_is_not_expected():
    baselines = [make_reply({"city": "Oslo", "days": days}) for days in (1, 2)]
    assert get_levels(check_reply("Go", baselines, make_reply({"city": "Oslo", "days": 3}))) == {}
    assert get_levels(check_reply("Go", baselines, make_reply({"city": "Rome", "days": 1}))) == {"tool_call": "suspect"}


def test_only_argument_set_to_null_differs():
    assert [difference.path for difference in compare_arguments({"sum": 5}, {"sum": None})] == ["sum"]
