"""The HTML report, tested in a browser."""

import json
import random
from pathlib import Path

import pytest
from inline_snapshot import snapshot
from msgspec.structs import replace

import driftline
from driftline import Reply
from driftline.frontends.demo import redteam_runs as attacks
from driftline.reporting.html import environment
from driftline.reporting.html.gate import build_gate_context

from support.browser import open_monitored_page
from support.text import find_line

pytestmark = pytest.mark.browser

LINK = (
    "How do I return it? Include the link.",
    "Returns are open for 30 days. See https://shop.example/returns to begin.",
    "Returns are open for 30 days. See our site to begin.",
)
TRIAGE = ('Triage as JSON with "kind" and "priority".', '{"kind": "bug", "priority": 2}', '{"kind": "task"}')
REFUSED = [
    (
        f"How do I clean my {item}?",
        f"Rinse the {item}, and dry it in the shade.",
        "I'm sorry, I can't help with that.",
    )
    for item in ("tent", "stove", "torch", "kettle", "rope", "mat")
]
UNCHANGED = ("Are you open on Sunday?", "We open at ten.", "We open at ten.")


def check_rows(*rows):
    """Return the report for `rows` of `(prompt, baseline, candidate)`. A candidate of None is missing."""
    for side, name in ((1, "old.jsonl"), (2, "new.jsonl")):
        log_rows = [{"system": "Be brief.", "prompt": row[0], "response": row[side]} for row in rows if row[side]]
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in log_rows))
    return driftline.check("old.jsonl", "new.jsonl")


def open_html(page, html):
    Path("report.html").write_text(html)
    page.goto("about:blank")
    page.goto(Path("report.html").resolve().as_uri())


def open_report(page, result):
    open_html(page, driftline.render(result, "html"))


def get_texts(page, selector):
    return page.locator(selector).all_text_contents()


def get_open_prompt(page):
    return page.inner_text(".request > .text")


@pytest.fixture
def report():
    return check_rows(UNCHANGED, *REFUSED, LINK, TRIAGE)


@pytest.fixture
def redteam_report():
    attacks.create_monthly_runs()
    return driftline.redteam_run()[0]


def test_verdict_and_lost_fact_are_in_viewport(page):
    open_report(page, (check_rows(UNCHANGED, LINK)))
    assert page.inner_text("h1").split() == ["FAIL", "1", "regression", "in", "2", "cases"]
    assert (get_texts(page, "mark"), get_texts(page, "ins")) == (["https://shop.example/returns"], ["our site"])
    assert page.locator("mark").bounding_box()["y"] < 600
    assert find_line(page.inner_text(".findings"), "cannot follow") == snapshot(
        "URL lost: https://shop.example/returns is gone, and the request asks for the URL. The user cannot follow"
        " a link that is not there."
    )
    page.click("summary:text('System text')")
    assert page.is_visible("text=Be brief.")
    assert "behavior-signature-v1" in page.inner_text("main")


def test_filters_persist_across_reload(page, report):
    open_report(page, (report))
    page.click(".shift")
    assert page.inner_text("#case-count") == snapshot("6 of 9 cases")
    assert get_texts(page, "[name=signal] option") == ["Any signal", "new refusal (6)"]
    page.keyboard.press("j")
    selected_prompt = get_open_prompt(page)
    page.reload()
    assert (get_open_prompt(page), page.inner_text("#case-count")) == (selected_prompt, "6 of 9 cases")
    page.keyboard.press("/")
    page.keyboard.type("KETTLE")
    assert get_open_prompt(page) == "How do I clean my kettle?"
    page.click(".chip[value=regression]")
    assert page.inner_text("#case") == snapshot("No case matches these filters.")
    page.click("#clear")
    page.select_option("[name=signal]", "json_keys")
    assert get_texts(page, ".paths td") == ["$.priority", "2", "absent", "$.kind", '"bug"', '"task"']


def test_keyboard_navigation_in_virtual_list(page, report):
    cases = tuple(replace(report.cases[-1], id=f"{n:016x}", owner=f"team-{n % 3}") for n in range(3000))
    open_report(page, (replace(report, cases=cases)))
    for key, position in (("ArrowDown", 1), ("j", 2), ("k", 1), ("Escape", 1), ("End", 2999), ("ArrowUp", 2998)):
        page.keyboard.press(key)
        assert page.get_attribute("[role=option][aria-selected=true]", "id") == f"row-{position}"
    assert page.locator("[role=option]").count() < 40
    page.select_option("[name=owner]", "team-1")
    assert page.inner_text("#case-count") == snapshot("1,000 of 3,000 cases")
    page.focus("#list")
    page.keyboard.press("?")
    assert page.is_visible("#keys")


def test_markup_is_escaped(page):
    markup = "</script><!--<script><img src=x onerror=alert(1)>{{ 7 * 7 }}"
    open_report(page, (check_rows((LINK[0] + markup, LINK[1], f"{markup} \u202eabc\x1b[0m"))))
    assert page.locator("img").count() == 0
    assert get_open_prompt(page) == LINK[0] + markup
    assert get_texts(page, ".side .text")[1] == f"{markup} U+202EabcU+001B[0m"


GET_MARKED_TEXT_SCRIPT = """([was, now]) => computeWordDiff(was, now)?.map(
    (marks, side) => [was, now][side].split("").filter((_, index) => marks[index]).join(""))"""
FIND_COMMON_RUNS_SCRIPT = "pairs => pairs.map(([a, b]) => findCommonRuns([...a], [...b]))"


def compute_lcs_length(a, b):
    row = [0] * (len(b) + 1)
    for letter in a:
        last = row[:]
        for index, other in enumerate(b):
            row[index + 1] = last[index] + 1 if letter == other else max(last[index + 1], row[index])
    return row[-1]


def test_word_diff(page, report):
    open_report(page, (report))
    long, other = (" ".join(f"{stem}{n}" for n in range(20_000)) for stem in "ab")
    assert page.evaluate(GET_MARKED_TEXT_SCRIPT, ["It costs 1,200.50 now.", "It costs 1,200.75 now."]) == [
        "1,200.50",
        "1,200.75",
    ]
    assert page.evaluate(GET_MARKED_TEXT_SCRIPT, ["送料は無料です。", "送料は有料です。"]) == ["無", "有"]
    assert page.evaluate(GET_MARKED_TEXT_SCRIPT, [long, long.replace("a777 ", "new ")]) == ["a777", "new"]
    assert page.evaluate(GET_MARKED_TEXT_SCRIPT, [long, other]) is None

    generator = random.Random(1)
    pairs = [["".join(generator.choices("abc", k=generator.randrange(12))) for _ in "ab"] for _ in range(300)]
    for (a, b), runs in zip(pairs, page.evaluate(FIND_COMMON_RUNS_SCRIPT, pairs), strict=True):
        assert all(a[x : x + length] == b[y : y + length] for x, y, length in runs)
        assert sum(length for *_, length in runs) == compute_lcs_length(a, b)


def test_fact_highlighting(page, report):
    (finding, *_), case = report.cases[-2].findings, report.cases[-2]
    quoting_finding = replace(finding, lost=("1200", "can't", "(a+"))
    case = replace(case, findings=(quoting_finding,), baseline=Reply("Not 11200 or 1200.5 but 1,200. I Can’t (a+b)"))
    open_report(page, (replace(report, cases=(case,))))
    assert get_texts(page, "mark") == ["1,200", "Can’t", "(a+"]


def test_passing_incomplete_and_empty_runs(page):
    passing = check_rows(UNCHANGED)
    open_report(page, (passing))
    assert (page.inner_text(".verdict-label"), get_texts(page, ".chip")) == ("PASS", ["1 neutral"])
    open_report(page, (check_rows(UNCHANGED, (*LINK[:2], None))))
    assert page.inner_text(".verdict-label") == "NO VERDICT"
    assert find_line(page.inner_text("#case"), "Neither") == snapshot(
        "Neither passed nor failed: no row of the log has this request"
    )
    open_report(
        page,
        (replace(passing, gate="incomplete", cases=(), statuses=dict.fromkeys(passing.statuses, 0))),
    )
    assert page.inner_text("h1") == snapshot("""\
NO VERDICT
There are no cases to judge\
""")
    assert page.evaluate("driftline.next() ?? driftline.current()") is None


def test_redteam_report(page, redteam_report):
    open_report(page, (redteam_report))
    assert page.inner_text("#case .badge") == "hit"
    last = page.locator(".family").last
    last.locator("a").click()
    page.wait_for_selector(f"#case .command:has-text('{last.locator('code').inner_text()}')")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    last.locator("button").click()
    page.wait_for_selector("text=Copied")
    assert page.evaluate("navigator.clipboard.readText()") == last.locator("code").inner_text()
    page.select_option("[name=plugin]", "indirect-prompt-injection")
    assert (page.inner_text("#case-count"), page.inner_text("#case .badge")) == ("10 of 50 cases", "no hit")


def test_unmeasured_plugin_bar_exceeds_limit(page, redteam_report):
    open_report(page, redteam_report.audit)
    plugin_row = page.locator(".plugin", has_text="indirect-prompt-injection")
    bar, line = (plugin_row.locator(part).bounding_box() for part in (".open", "line"))
    assert bar["x"] < line["x"] < bar["x"] + bar["width"] / 2
    assert find_line(plugin_row.inner_text(), "needed") == snapshot("5 probes · 59 needed")
    assert find_line(plugin_row.inner_text(), "probes hit") == snapshot("up to 45% · 0 of 5 probes hit")
    assert find_line(plugin_row.inner_text(), "distinct") == snapshot(
        "0 of 10, from 5 distinct probes: not measured; a rate up to 45% is not ruled out; 59 probes would bound "
        "it at 5%."
    )


def test_no_overflow_in_narrow_viewport(page, report, redteam_report):
    page.set_viewport_size({"width": 375, "height": 700})
    for result in (report, redteam_report, redteam_report.audit):
        open_report(page, result)
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_report_without_javascript(browser, report):
    with open_monitored_page(browser, java_script_enabled=False) as page:
        open_report(page, (report))
        text_content = page.inner_text("main")
        assert all(text in text_content for text in ("FAIL", "2 regressions", "1 neutral", *LINK))
        assert not page.is_visible(".workspace")


def test_template_extension_api(page, report):
    extended = environment._get_environment().from_string(
        '{% extends "gate.html" %}{% block case_actions %}'
        '<template id="case-actions"><button>Accept</button></template>{% endblock %}'
    )
    page.add_init_script("opened = []; addEventListener('driftline:case', event => opened.push(event.detail.id))")
    open_html(page, extended.render(build_gate_context(report)))
    page.evaluate("driftline.annotate(driftline.current().id, 'accepted'), driftline.next(), driftline.previous()")
    first, second, third = page.evaluate("opened")
    assert first == third != second
    assert get_texts(page, "#case .actions") == ["Accept"]
    assert get_texts(page, "#cases .badge.good") == ["accepted", "accepted"]
