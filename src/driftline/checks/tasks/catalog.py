"""What a suite's baselines and the `tools` settings say about each tool."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence

from driftline.checks.tasks.calls import ExecutedCall, list_calls
from driftline.checks.tasks.effects import Effect, infer_effect, is_handover
from driftline.core.config.settings import ToolSettings
from driftline.core.models.messages import Reply, Tool
from driftline.core.models.suite import Case

MIN_ORDER_CASE_COUNT = 20
# In an order, this stands for a user turn after the first request, such as a confirmation.
USER_TURN = "a reply from the user"
_DEFAULT_SETTINGS = ToolSettings()


def iter_first_calls(
    reply: Reply, calls: Sequence[ExecutedCall], names: Container[str]
) -> Iterator[tuple[str, frozenset[str]]]:
    """Yield each of `names` that succeeds in `calls`, and the tools and `USER_TURN` that preceded its first success."""
    user_turn_index = next(
        (index for index, step in enumerate(reply.steps) if step.messages and step.messages[-1].role == "user"),
        len(reply.steps),
    )
    earlier: set[str] = set()
    for executed in calls:
        if executed.is_successful and (name := executed.call.name) not in earlier:
            if executed.step_index > user_turn_index:
                earlier.add(USER_TURN)
            if name in names:
                yield name, frozenset(earlier)
            earlier.add(name)


class ToolCatalog:
    """The tools of `cases`, with `settings` overriding what is inferred.

    `case_counts` has the number of cases whose baselines call each tool. `prerequisites` has, for each write that at
    least `MIN_ORDER_CASE_COUNT` cases make, what precedes it in every baseline.
    """

    def __init__(self, cases: Sequence[Case] = (), settings: Mapping[str, ToolSettings] | None = None) -> None:
        self.settings = dict(settings or {})
        self.definitions: dict[str, Tool] = {}
        self.case_counts = Counter[str]()
        self._effects: dict[str, Effect] = {}
        self._is_compared: dict[str, bool] = {}
        predecessors: dict[str, frozenset[str]] = {}
        success_counts = Counter[str]()
        for case in reversed(cases):
            if case.request.tools:
                self.definitions.update({tool.name: tool for tool in case.request.tools})
        for case in cases:
            called, succeeded = set[str](), set[str]()
            for baseline in case.baselines:
                if baseline.steps or baseline.tool_calls:
                    calls = list_calls(baseline)
                    called.update([executed.call.name for executed in calls])
                    for name, earlier in iter_first_calls(baseline, calls, set(filter(self.is_compared, called))):
                        predecessors[name] = predecessors.get(name, earlier) & earlier
                        succeeded.add(name)
            if called:
                self.case_counts.update(called)
                success_counts.update(succeeded)
        self.prerequisites = {
            name: earlier
            for name, earlier in predecessors.items()
            if earlier and success_counts[name] >= MIN_ORDER_CASE_COUNT and not self.is_optional_handover(name)
        }

    def get_settings(self, name: str) -> ToolSettings:
        return self.settings.get(name, _DEFAULT_SETTINGS)

    def get_definition(self, name: str) -> Tool:
        """Return the tool `name` as a request offers it, or with only its name if none does."""
        return self.definitions.get(name) or Tool(name)

    def get_effect(self, name: str) -> Effect:
        if name not in self._effects:
            self._effects[name] = self.get_settings(name).effect or infer_effect(self.get_definition(name))
        return self._effects[name]

    def is_compared(self, name: str) -> bool:
        """Return whether the calls of `name` are matched one to one: it writes, or it is `critical`."""
        if name not in self._is_compared:
            self._is_compared[name] = self.get_effect(name) == "write" or self.get_settings(name).critical
        return self._is_compared[name]

    def list_writes(self, calls: Sequence[ExecutedCall]) -> list[ExecutedCall]:
        """Return the successful `calls` of compared tools, without a final hand-over that no setting makes a write."""
        if calls and self.is_optional_handover(calls[-1].call.name):
            calls = calls[:-1]
        return [executed for executed in calls if executed.is_successful and self.is_compared(executed.call.name)]

    def is_optional_handover(self, name: str) -> bool:
        settings = self.get_settings(name)
        return is_handover(name) and not (settings.critical or settings.effect)

    def find_unknown_names(self) -> list[str]:
        """Return the tools that `settings` names and that no case offers or calls."""
        names = {*self.settings, *[*list_required_tools(settings) for settings in self.settings.values()]}
        return sorted(names - self.definitions.keys() - self.case_counts.keys())


def list_required_tools(settings: ToolSettings) -> tuple[str, ...]:
    return (settings.after,) if isinstance(settings.after, str) else settings.after
