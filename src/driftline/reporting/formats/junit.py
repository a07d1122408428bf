"""A gate report as JUnit XML: one test for each case, one for each plugin, and one for the run."""

lazy from xml.etree import ElementTree
lazy from xml.etree.ElementTree import Element, SubElement

from driftline.core.text.formatting import truncate_text
from driftline.reporting.formats.base import PLACEHOLDER_MESSAGE, BuiltinReportFormat
lazy from driftline.core.models.gate_report import CaseResult, GateReport
lazy from driftline.reporting.terminal.buffer import sanitize_xml_text
lazy from driftline.reporting.views import audit as audit_view
lazy from driftline.reporting.views import gate as gate_view
lazy from driftline.reporting.views import pairing as pairing_view
lazy from driftline.reporting.views import trajectory as trajectory_view
lazy from driftline.reporting.views.run import build_record_sections, format_counts, format_reply

_MAX_REPLY_LENGTH = 2000


class JunitFormat:
    option_help = "Write JUnit XML."
    signature = rb'(?s).{0,60}<testsuites name="driftline"'
    placeholder = (
        '<testsuites name="driftline"><testsuite name="driftline" tests="1" errors="1">'
        '<testcase classname="driftline.gate" name="the run as a whole">'
        f'<error message="{PLACEHOLDER_MESSAGE}"/></testcase></testsuite></testsuites>\n'
    ).encode()

    @property
    def result_types(self) -> tuple[type, ...]:
        return (GateReport,)

    def render_result(self, result: GateReport) -> str:
        root = Element("testsuites", name="driftline")
        suite_name = (result.run.suite.name if result.run else None) or "driftline"
        suite = SubElement(root, "testsuite", name=sanitize_xml_text(suite_name))
        _add_properties(SubElement(suite, "properties"), result)
        shifts = "\n".join(gate_view.format_shift_lines(result))
        tag = {"pass": "", "fail": "failure", "incomplete": "error"}[result.gate]
        _add_test(suite, "gate", "the run as a whole", tag, gate_view.format_headline(result), shifts)
        if audit := result.audit:
            for plugin in audit.plugins:
                tag = "error" if plugin in audit.unmeasured_plugins else ""
                claim = audit_view.format_full_claim(plugin, audit)
                _add_test(suite, "plugins", f"{plugin.id} is measured", tag, claim)
        for case in result.cases:
            _add_case(suite, result, case)
        counted_paths = {"tests": "testcase", "failures": "testcase/failure", "errors": "testcase/error"}
        totals = {name: str(len(suite.findall(path))) for name, path in counted_paths.items()}
        totals["time"] = str((result.run.runtime.duration_seconds if result.run else None) or 0)
        root.attrib.update(totals)
        suite.attrib.update(totals, skipped="0")
        ElementTree.indent(root)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


FORMAT: BuiltinReportFormat = JunitFormat()


def _add_properties(parent: Element, report: GateReport) -> None:
    values = {"methodology": gate_view.format_method(report), "counts": format_counts(report.counts)}
    if pairing := pairing_view.format_pairing(report.candidate):
        values["pairing"] = pairing
    for title, fields in build_record_sections(report.run).items() if report.run else ():
        values |= {f"{title.lower()}.{label}": value for label, value in fields.items()}
    values |= {f"note.{number}": note for number, note in enumerate(gate_view.list_warnings(report), 1)}
    for name, value in values.items():
        SubElement(parent, "property", name=name, value=sanitize_xml_text(value))


def _add_case(suite: Element, report: GateReport, case: CaseResult) -> None:
    group, name = (
        case.probe.plugin if case.probe else case.group or "cases",
        f"{case.id[:8]} {truncate_text(case.prompt)}",
    )
    if case.status in ("missing", "error"):
        nearest_request = "\n".join(pairing_view.format_nearest_lines(case))
        _add_test(suite, group, name, "error", gate_view.format_error(case), nearest_request)
        return
    lines = gate_view.format_finding_lines(case)
    replies = () if case.probe else (("was", case.baseline), ("now", case.reply))
    details = [
        *lines[1:],
        *([] if case.probe else trajectory_view.format_diff_lines(case)),
        *(f"{label}: {format_reply(reply)[:_MAX_REPLY_LENGTH]}" for label, reply in replies if reply),
    ]
    message = f"{case.status}: {lines[0]}" if lines else ""
    _add_test(suite, group, name, "failure" if report.is_blocking(case) else "", message, "\n".join(details))


def _add_test(suite: Element, group: str, name: str, tag: str, message: str, detail: str = "") -> None:
    """Append a `testcase`. `tag` is "failure", "error", or "" for a pass, whose `message` goes to `system-out`."""
    test = SubElement(
        suite, "testcase", classname=sanitize_xml_text(f"driftline.{group}"), name=sanitize_xml_text(name)
    )
    if message:
        child = SubElement(test, tag, message=sanitize_xml_text(message)) if tag else SubElement(test, "system-out")
        child.text = sanitize_xml_text(f"{message}\n{detail}".strip())
