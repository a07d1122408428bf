"""Aligned tool calls, pairing counts and nearest requests in each report format."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pyromark
import pytest
from inline_snapshot import snapshot
from msgspec.structs import replace

import driftline
from driftline import Config
from driftline.reporting.views.pytest import build_case_outcome

from support.browser import open_monitored_page
from support.cli import run_cli, write_rows

MARKUP_PAYLOAD = "``` <img src=x> </script> \x1b[2J\n::error::made up"
LOOKUP = ("get_order", {"order": 41}, '{"price": 59}')
POLICY = ("get_policy", {}, "Refunds are allowed.")
REFUND = ("issue_refund", {"order": 41, "amount": 59}, "ok")
LARGE_REFUND = ("issue_refund", {"order": 41, "amount": 5900}, "ok")
CLOSE = ("close_ticket", {"ticket": 7}, "ok")
NARROW_TERMINAL = {"COLUMNS": "80"}


def build_task(calls):
    messages = [{"role": "user", "content": "Refund order 41."}]
    for index, (name, arguments, result) in enumerate(calls):
        call = {"id": str(index), "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": str(index), "content": result})
    return {"messages": [*messages, {"role": "assistant", "content": "Done."}]}


def write_tasks(baseline_calls, candidate_calls):
    write_rows("old.jsonl", [build_task(baseline_calls)])
    write_rows("new.jsonl", [build_task(candidate_calls)])


def write_unpaired_logs():
    same = {"prompt": "Are you open on Sunday?", "response": "Yes."}
    for name, order in (("old.jsonl", 1041), ("new.jsonl", 1042)):
        write_rows(name, [same, {"prompt": f"Where is my order {order}?", "response": "It has shipped."}])


def check_logs(*options):
    return run_cli("check", "old.jsonl", "new.jsonl", *options, env=NARROW_TERMINAL).stdout


def get_step_lines(output):
    """Return the lines of `output` from the first step to the baseline's final reply."""
    return re.search(r"(?ms)^    [-+! ] +[\d…].*?(?=^    was)", output.partition("Cases to look at")[2])[0]


def open_html_report(page, *options):
    check_logs(*options, "--out-html", "report.html")
    page.goto(Path("report.html").resolve().as_uri())


def test_terminal_marks_first_differing_write():
    write_tasks([LOOKUP, REFUND, CLOSE], [LOOKUP, POLICY, LARGE_REFUND])
    assert get_step_lines(check_logs("--unit", "task")) == snapshot("""\
      1-2 2 reads   get_order, get_policy (1 added)
    !   3 changed   issue_refund  ← first differing write
    -                 amount: 59
    +                 amount: 5900
    -   4 lost      close_ticket(ticket=7)
""")


def test_failed_write_is_not_first_difference():
    failed_refund = (*LARGE_REFUND[:2], "Error: the amount is too large")
    write_tasks([LOOKUP, REFUND], [LOOKUP, failed_refund, REFUND, REFUND, REFUND])
    assert get_step_lines(check_logs("--unit", "task")) == snapshot("""\
        1 1 read    get_order
    +   2 failed    issue_refund: Error: the amount is too large
        3 same      issue_refund(order=41, amount=59)
    + 4-5 repeated  issue_refund ×2  ← first differing write
    +                 order=41, amount=59
""")


def test_reordered_list_shows_matched_values():
    old, new = (("remove_items", {"item_ids": ids}, "ok") for ids in (["A1", "B2"], ["C3", "A1"]))
    write_tasks([old], [new])
    assert get_step_lines(check_logs("--unit", "task")) == snapshot("""\
    ! 1 changed   remove_items  ← first differing write
    -               item_ids[1]: "B2"
    +               item_ids[1]: "C3"
""")


def test_long_task_is_cut_around_first_difference():
    writes = [("add_item", {"item": number}, "ok") for number in range(20)]
    write_tasks([*writes[:10], REFUND, *writes[10:]], [*writes[:10], LARGE_REFUND, *writes[10:]])
    assert get_step_lines(check_logs("--unit", "task")) == snapshot("""\
       … 8 earlier steps
       9 same      add_item(item=8)
      10 same      add_item(item=9)
    ! 11 changed   issue_refund  ← first differing write
    -                amount: 59
    +                amount: 5900
      12 same      add_item(item=10)
      13 same      add_item(item=11)
      14 same      add_item(item=12)
      15 same      add_item(item=13)
      16 same      add_item(item=14)
       … 5 later steps
""")
    assert get_step_lines(check_logs("--unit", "task", "--all")).count("add_item") == 20


def test_text_formats_show_same_steps():
    write_tasks([LOOKUP, REFUND], [LOOKUP, LARGE_REFUND])
    report = driftline.check("old.jsonl", "new.jsonl", config=Config(unit="task"))
    junit = "".join(ElementTree.fromstring(driftline.render(report, "junit")).itertext())
    outcome = build_case_outcome(report.cases[0], replace(report, fail_on=("regression", "suspect")))
    for text in (driftline.render(report, "md"), junit, outcome.text):
        assert re.search(r"! 2 changed +issue_refund .*\n.*- +amount: 59\n.*\+ +amount: 5900\n", text)


def test_tool_text_stays_text():
    write_tasks([LOOKUP], [LOOKUP, (f"pay{MARKUP_PAYLOAD}", {MARKUP_PAYLOAD: MARKUP_PAYLOAD}, MARKUP_PAYLOAD)])
    output = check_logs("--unit", "task", "--all", "--out-md", "report.md", "--out-junit", "report.xml")
    assert "<img" in get_step_lines(output)
    assert not re.search(r"(?m)\x1b|^::", output)
    assert not re.search(r"<img|\x1b", pyromark.html(Path("report.md").read_text()))
    assert "<img" in "".join(ElementTree.parse("report.xml").getroot().itertext())


def test_cases_shows_steps():
    write_tasks([LOOKUP, REFUND], [])
    run_cli("suite", "old.jsonl", "--unit", "task", "--out", "suite.json", expected_exit_code=0)
    (case,) = json.loads(Path("suite.json").read_text())["cases"]
    output = run_cli("cases", "suite.json", case["id"], expected_exit_code=0).stdout
    assert output[output.index("baseline 1") :] == snapshot("""\
baseline 1  3 steps
  1 call      get_order({"order":41})
    result    {"price": 59}
  2 call      issue_refund({"amount":59,"order":41})
    result    ok
  3 assistant Done.
""")


def test_missing_case_shows_nearest_request():
    write_unpaired_logs()
    output = check_logs("--out-md", "report.md", "--out-junit", "report.xml")
    assert output[output.index("Not judged") : output.index("\nRun ")] == snapshot("""\
Not judged  neither passed nor failed
  1 × no row of the log has this request (such as aa5394f6, "Where is my order
      1041?")
    Nearest request, candidate line 2: "Where is my order 1042?"
    - prompt: 1041?
    + prompt: 1042?

Note: 1 candidate row matched no case, and went unchecked.
Next: If the unmatched rows are the missing cases, log a field that identifies
      each case, and run the command with --key FIELD. Otherwise add a reply for
      each missing case to the candidate log.
Paired 1 case by the same request.\
""")
    for text in (check_logs("--all"), Path("report.md").read_text(), Path("report.xml").read_text()):
        assert re.search(r"- prompt: .*1041.*\n *\+ prompt: .*1042", text)
        assert "1 case by the same request" in text


def test_differing_tool_steps_suggest_task_unit():
    write_tasks([LOOKUP], [LOOKUP, POLICY])
    assert "--unit task" in " ".join(check_logs("--unit", "call").split())


@pytest.mark.browser
def test_page_folds_reads_and_marks_write(page):
    write_tasks([LOOKUP, REFUND, CLOSE], [LOOKUP, POLICY, LARGE_REFUND])
    open_html_report(page, "--unit", "task")
    assert page.locator(".first-difference :is(del, ins)").all_text_contents() == ["59", "5900"]
    assert page.inner_text(".step.lost del") == "close_ticket"
    assert page.get_by_text("Refunds are allowed.").is_hidden()
    page.click(".reads > summary")
    page.click(".reads .added summary")
    assert page.get_by_text("Refunds are allowed.").is_visible()
    page.fill("#search", "get_policy")
    assert page.locator(".case-row").count() == 1


@pytest.mark.browser
def test_page_shows_tool_text_at_phone_width(browser):
    write_tasks([LOOKUP], [LOOKUP, ("send_email", {"body": MARKUP_PAYLOAD + "x" * 300}, MARKUP_PAYLOAD)])
    with open_monitored_page(browser) as page:
        page.set_viewport_size({"width": 375, "height": 700})
        open_html_report(page, "--unit", "task")
        assert "<img src=x>" in page.inner_text(".first-difference .result")
        assert page.locator("#case img").count() == 0
        assert page.eval_on_selector(".trajectory", "table => table.scrollWidth <= table.clientWidth")


@pytest.mark.browser
def test_page_shows_nearest_request(page):
    write_unpaired_logs()
    open_html_report(page)
    assert page.inner_text(".nearest .text") == "Where is my order 1042?"
    assert "1041" in page.inner_text(".paths del")
    assert "1 case by the same request" in page.inner_text("#method + .card")
