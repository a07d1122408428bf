"""Render each page by file name. The server and the dashboard share these pages and their relative links."""

from functools import cached_property
from itertools import pairwise

from driftline import api
from driftline.core.errors import InputError
from driftline.reporting.html.environment import encode_script_json, render_template
from driftline.reporting.html.explain import build_explanation_context
from driftline.reporting.html.gate import build_gate_context
from driftline.reporting.html.trend import build_trend_context
from driftline.reporting.terminal.suite import describe_detectable_shift
from driftline.reporting.views import gate as gate_view
from driftline.reporting.views import trend as trend_view

_MAX_FAILURE_COUNT = 500


def get_explanation_page_name(before: str, after: str) -> str:
    return f"explain-{before}-{after}.html"


def _get_gap_link(before: api.TrendPoint, after: api.TrendPoint) -> str:
    return get_explanation_page_name(api.compute_run_key(before.record), api.compute_run_key(after.record))


class Site:
    """The pages of the catalog `runs`. They are read-only if `token` is empty."""

    def __init__(self, runs: api.RunCatalog, token: str = "") -> None:
        self.runs, self.token = runs, token

    @cached_property
    def suites(self) -> dict[str, str]:
        return self.runs.list_suite_paths()

    @cached_property
    def _main_entry(self) -> api.CatalogEntry | None:
        """The latest run of the selected suite, else the latest named run, else the latest run."""
        entries = list(self.runs.concluded.values())
        if suite := self.runs.sources.suite:
            return next((entry for entry in entries if self.runs.find_suite_path(entry) == suite), None)
        return next(iter([entry for entry in entries if entry.is_named] or entries), None)

    @cached_property
    def navigation(self) -> dict[str, str]:
        main_entry, pages = self._main_entry, {}
        if main_entry:
            label = "Review" if self.token and self.runs.find_suite_path(main_entry) else "Latest run"
            pages[label] = f"run-{main_entry.key}.html"
        pages |= {"Runs": "runs.html", "Trend": "trend.html"}
        candidates = (main_entry, *self.runs.concluded.values())
        if redteam_entry := next((entry for entry in candidates if entry and entry.is_redteam), None):
            pages["Audit"] = f"audit-{redteam_entry.key}.html"
        if self.suites:
            pages["Readiness"] = f"suite-{next(iter(self.suites))}.html"
        return pages

    def get_run_links(self, entry: api.CatalogEntry) -> dict[str, str]:
        """Return the names of the audit and explanation pages of `entry`, by link label."""
        pages = {"Audit": f"audit-{entry.key}.html"} if entry.is_redteam else {}
        if previous := self.runs.get_previous_entry(entry):
            pages["Explain"] = get_explanation_page_name(previous.key, entry.key)
        return pages

    def get_latest_pair(self) -> tuple[api.CatalogEntry, api.CatalogEntry] | None:
        previous = self._main_entry and self.runs.get_previous_entry(self._main_entry)
        return (previous, self._main_entry) if previous and self._main_entry else None

    def get_start_page_name(self) -> str:
        """Return the main run's report page if it has a report, else the trend for several runs or the page of one."""
        if (main_entry := self._main_entry) is None:
            return self.navigation.get("Readiness", "runs.html")
        named_entries = [entry for entry in self.runs.concluded.values() if entry.is_named]
        if self.runs.sources.suite or (len(named_entries) < 2 and self.runs.load_report(main_entry.key)):
            return f"run-{main_entry.key}.html"
        if len(named_entries) > 1 or (not named_entries and self.runs.get_previous_entry(main_entry)):
            return "trend.html"
        return f"{'audit' if main_entry.is_redteam else 'run'}-{main_entry.key}.html"

    def list_page_names(self) -> list[str]:
        """Return the name of every page that is reachable by a link."""
        trend, names = self.runs.trend, ["runs.html", "trend.html", *(f"suite-{key}.html" for key in self.suites)]
        for entry in self.runs.concluded.values():
            names += [f"run-{entry.key}.html", *self.get_run_links(entry).values()]
        names += [_get_gap_link(*pair) for line in trend.line_indexes for pair in pairwise(trend.get_points(line))]
        return list(dict.fromkeys(names))

    def render_page(self, name: str) -> str:
        context: dict[str, object]
        match name.removesuffix(".html").split("-"):
            case ["runs"]:
                template, context = "runs", {"verdicts": gate_view.VERDICT_LABELS}
            case ["trend"]:
                template, context = self._build_trend_page()
            case ["run", key]:
                template, context = self._build_run_page(self.runs.get_entry(key))
            case ["audit", key]:
                entry = self.runs.get_entry(key)
                template, context = "audit", {"entry": entry, "audit": self.runs.get_audit(entry)}
            case ["explain", before_key, after_key]:
                before, after = (self.runs.load_record(self.runs.get_entry(key).key) for key in (before_key, after_key))
                explanation = api.explain(before, after, config=self.runs.config)
                template, context = "explain", build_explanation_context(explanation)
            case ["suite", key] if key in self.suites:
                template, context = self._build_suite_page(self.suites[key])
            case _:
                raise api.NotFoundError(f"There is no page named {name!r}.")
        return render_template(
            f"web/{template}.html", site=self, page_name=name, compute_run_key=api.compute_run_key, **context
        )

    def _build_trend_page(self) -> tuple[str, dict[str, object]]:
        trend = self.runs.trend
        main_key = self._main_entry and self._main_entry.key

        def get_line_sort_key(line: int) -> tuple[bool, int]:
            points = trend.get_points(line)
            return all(api.compute_run_key(point.record) != main_key for point in points), -len(points)

        lines = sorted(trend.line_indexes, key=get_line_sort_key)
        return "trend" if lines else "no_trend", build_trend_context(trend, lines, _get_gap_link)

    def _build_run_page(self, entry: api.CatalogEntry) -> tuple[str, dict[str, object]]:
        if (report := self.runs.load_report(entry.key)) is None:
            record = self.runs.load_record(entry.key)
            cases = {case.id: case for case in record.cases}
            failures = [
                (cases[outcome.case], outcome)
                for outcome in record.outcomes
                if outcome.result != "passed" and outcome.case in cases
            ]
            failures.sort(key=lambda pair: (pair[1].result, pair[0].plugin))
            context = {"failures": failures, "max_failure_count": _MAX_FAILURE_COUNT, "method": trend_view.METHOD_NOTE}
            return "run", {"entry": entry, "run": entry.run, "read_only": api.explain_read_only(entry, None), **context}
        review_json, read_only = None, ""
        if self.token:
            try:
                review_json = encode_script_json(api.load_review_progress(self.runs, entry) | {"token": self.token})
            except InputError as error:
                read_only = f"{error.cause} {error.next_step}"
        return "report", {**build_gate_context(report), "entry": entry, "review": review_json, "read_only": read_only}

    def _build_suite_page(self, path: str) -> tuple[str, dict[str, object]]:
        try:
            if (suite := api.load_suite(path)).redteam:
                return "audit", {"entry": None, "audit": api.audit(path, config=self.runs.config)}
        except InputError as error:
            return "unreadable", {"name": path, "error": error}
        readiness = api.summary(suite, config=self.runs.config)
        return "readiness", {"name": path, "readiness": readiness, "detectable": describe_detectable_shift(readiness)}
