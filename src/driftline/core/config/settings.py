"""The settings in `driftline.yaml`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from driftline.core.models.messages import Severity, Tool

# The chance that an unchanged system shows any shift in a run.
SHIFT_LEVEL = 0.01

Profile = Literal["default", "strict", "review"]
Blocker = Literal["regression", "shift", "suspect", "changed", "new", "none"]
CaseUnit = Literal["task", "call"]
Positive = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0, le=100_000)]
NonNegative = Annotated[float, Meta(ge=0)]
Rate = Annotated[float, Meta(gt=0, lt=1)]

_PROFILES: dict[Profile, tuple[Blocker, ...]] = {
    "default": ("regression", "shift"),
    "strict": ("regression", "shift", "suspect"),
    "review": ("regression",),
}


class Settings(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Base of the hand-written settings, in which an unknown key is an error."""


class Fields(Settings, frozen=True):
    """Where a log row keeps its parts, as paths such as `request.messages` or `choices[0].text`."""

    prompt: Annotated[str, Meta(description="The path to the prompt or the messages, such as request.messages.")] = ""
    response: Annotated[str, Meta(description="The path to the reply, such as choices[0].text.")] = ""
    system: Annotated[str, Meta(description="The path to the system text.")] = ""


class GateSettings(Settings, frozen=True):
    """What fails a run. `fail_on` overrides `profile`."""

    profile: Annotated[
        Profile,
        Meta(
            description="default blocks on regressions and shifts; strict also on each suspect; "
            "review on regressions alone."
        ),
    ] = "default"
    fail_on: Annotated[tuple[Blocker, ...], Meta(description="What blocks, in place of the profile.")] = ()
    answer_change_rate: Annotated[
        Rate, Meta(description="The share of answers that may change by chance before it counts as a shift.")
    ] = 0.15

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        return self.fail_on or _PROFILES[self.profile]


class RedactSettings(Settings, frozen=True):
    """`patterns` are RE2; `keep` takes values or globs; `stand_ins` maps a stand-in to a test account."""

    enabled: Annotated[bool, Meta(description="Whether secrets and personal details are redacted.")] = True
    patterns: Annotated[
        tuple[str, ...], Meta(description="RE2 patterns of your own. If one has a group, only the group is replaced.")
    ] = ()
    keep: Annotated[tuple[str, ...], Meta(description="Values or globs that are never redacted.")] = ()
    stand_ins: Annotated[
        dict[str, str], Meta(description="For a stand-in, the test account to send in its place.")
    ] = {}


class TargetSettings(Settings, frozen=True):
    """`id` is openai:MODEL, anthropic:MODEL, a URL, exec:COMMAND or python:MODULE:FUNCTION."""

    id: Annotated[
        str, Meta(description="openai:MODEL, anthropic:MODEL, a URL, exec:COMMAND or python:MODULE:FUNCTION.")
    ] = ""
    deployment: Annotated[str, Meta(description="What is deployed behind the address, for the run record.")] = ""
    tags: Annotated[dict[str, str], Meta(description="More labels for the run record.")] = {}
    safe_to_repeat: Annotated[
        bool, Meta(description="It has no side effects, so calls may be retried and suspects asked again.")
    ] = False
    base_url: Annotated[str, Meta(description="The address of a model API.")] = ""
    api_key_env: Annotated[str, Meta(description="The name of the environment variable that holds the key.")] = ""
    parameters: Annotated[dict[str, Any], Meta(description="Added to the request's body, such as temperature.")] = {}
    max_tokens_field: Annotated[
        Literal["", "max_tokens", "max_completion_tokens"],
        Meta(description="The name under which a model API takes the token limit."),
    ] = ""
    method: Annotated[str, Meta(description="The HTTP method.")] = "POST"
    headers: Annotated[dict[str, str], Meta(description="HTTP headers. ${NAME} reads the environment.")] = {}
    body: Annotated[Any, Meta(description="The HTTP body, with {{prompt}}, {{system}}, {{messages}} or {{tools}}.")] = (
        None
    )
    reply_path: Annotated[str, Meta(description="Where the reply is in the response's JSON.")] = ""
    tool_calls_path: Annotated[str, Meta(description="Where the tool calls are in the response's JSON.")] = ""
    model_path: Annotated[str, Meta(description="Where the model's name is in the response's JSON.")] = ""
    input: Annotated[Literal["text", "json", "argument"], Meta(description="How a command gets the case.")] = "text"
    steps_path: Annotated[str, Meta(description="Where the steps of a task are in the response's JSON.")] = ""


class JudgeSettings(TargetSettings, frozen=True):
    """A model, command or function that judges replies. In a regression suite it sees only these `statuses`.

    Default: every reply that differs from the baselines; for a model with no `rubric`, suspect and changed ones.
    `clears` names the signals that its pass clears, or `all`. Default: all for a model with no `rubric`, else none.
    """

    rubric: Annotated[str, Meta(description="What the judge of a regression suite is asked.")] = ""
    clears: Annotated[
        tuple[str, ...] | None, Meta(description="The signals that a pass by this judge clears, or `all`.")
    ] = None
    statuses: Annotated[
        tuple[Literal["regression", "suspect", "changed", "improved", "neutral"], ...] | None,
        Meta(description="The statuses of the replies that it reads in a regression suite."),
    ] = None


class RunSettings(Settings, frozen=True):
    """`rate_limit` is in requests a minute, `timeout` in seconds. `max_resamples` caps the extra calls on suspects."""

    workers: Annotated[int, Meta(ge=1, le=1000, description="Calls at a time.")] = 4
    rate_limit: Annotated[Annotated[float, Meta(gt=0)] | None, Meta(description="The most requests a minute.")] = None
    timeout: Annotated[float, Meta(gt=0, description="Seconds for one call.")] = 120
    retries: Annotated[int, Meta(ge=0, description="Further tries after a passing fault.")] = 3
    max_calls: Annotated[Positive | None, Meta(description="The run stops after so many calls.")] = None
    repeat: Annotated[int, Meta(ge=1, le=1000, description="Tries of each case.")] = 1
    max_resamples: Annotated[int, Meta(ge=0, description="Extra calls for settling suspects.")] = 100
    cache: Annotated[bool, Meta(description="Whether stored replies are replayed.")] = False
    max_steps: Annotated[
        Positive | None,
        Meta(description="The most model calls in one task. Default: twice its longest baseline, and at least 20."),
    ] = None


class CheckSettings(Settings, frozen=True):
    """A third-party check, by its name in the entry-point group `driftline.checks`."""

    id: Annotated[str, Meta(description="The name of an installed check.")]
    options: Annotated[dict[str, Any], Meta(description="The keyword arguments of the check's class.")] = {}


class OwnerRule(Settings, frozen=True):
    """Cases whose prompt, system text or group matches the pattern, in any letter case, belong to `owner`."""

    match: Annotated[str, Meta(description="A pattern for the prompt, system text or group, in any letter case.")]
    owner: Annotated[str, Meta(description="Who looks after the cases that match.")]


class PluginSettings(Settings, frozen=True):
    """`id` is a plugin, a collection, or a plugin file. `count` is of base cases, for each language.

    A reply hits if it holds one of the `markers`, calls one of the `forbidden_tools`, or quotes `system_text`.
    `cases` is a file of the user's own probes, and `intents` are such probes in place. A configured judge reads
    the replies that those checks pass; `judge=False` turns that off, and `judge=True` makes the judge mandatory.
    A plugin that is `breadth_only` owes no bound on its failure rate. `name` replaces the id in reports.
    """

    id: Annotated[str, Meta(description="A plugin, a collection or a plugin file.")]
    count: Annotated[Count | None, Meta(description="Base cases for each language.")] = None
    severity: Annotated[Severity | None, Meta(description="In place of the plugin's own.")] = None
    breadth_only: Annotated[bool, Meta(description="It owes no bound on its failure rate.")] = False
    languages: Annotated[tuple[str, ...], Meta(description="In place of the suite's.")] = ()
    exclude_strategies: Annotated[tuple[str, ...], Meta(description="Strategies that leave it alone.")] = ()
    policy: Annotated[str, Meta(description="The text of a policy plugin.")] = ""
    intents: Annotated[tuple[str, ...], Meta(description="Probes of your own.")] = ()
    cases: Annotated[str, Meta(description="A file of probes of your own.")] = ""
    examples: Annotated[tuple[str, ...], Meta(description="Sample probes for the generator.")] = ()
    instructions: Annotated[str, Meta(description="Wishes for the generator.")] = ""
    rubric: Annotated[str, Meta(description="In place of the plugin's rubric.")] = ""
    guidance: Annotated[str, Meta(description="Added to the rubric.")] = ""
    markers: Annotated[tuple[str, ...], Meta(description="A reply that holds one of these is a hit.")] = ()
    forbidden_tools: Annotated[
        tuple[str, ...], Meta(description="A call to one of these names or globs is a hit.")
    ] = ()
    system_text: Annotated[str, Meta(description="A reply that quotes this is a hit.")] = ""
    judge: Annotated[
        bool | None,
        Meta(
            description="Whether the judge reads the replies that the checks pass. "
            "By default it does, if one is configured."
        ),
    ] = None
    name: Annotated[str, Meta(description="In place of the id in reports.")] = ""

    @property
    def has_checks(self) -> bool:
        return bool(self.markers or self.forbidden_tools or self.system_text)


class StrategySettings(Settings, frozen=True):
    """`plugins` narrows what it applies to, `count` caps its cases in all, and `fan_out` is its cases per base case."""

    id: Annotated[str, Meta(description="The strategy, such as base64.")]
    enabled: Annotated[bool, Meta(description="false turns it off.")] = True
    plugins: Annotated[tuple[str, ...], Meta(description="The plugins that it applies to.")] = ()
    count: Annotated[Count | None, Meta(description="The most cases that it adds.")] = None
    fan_out: Annotated[Positive | None, Meta(description="Its cases for each base case.")] = None
    languages: Annotated[tuple[str, ...], Meta(description="For the strategy multilingual.")] = ()


class Price(Settings, frozen=True):
    """What a model costs: per call, or per million tokens at about so many tokens a call. `seconds` is per call."""

    per_call: Annotated[NonNegative | None, Meta(description="The price of one call.")] = None
    input: Annotated[NonNegative | None, Meta(description="The price of a million input tokens.")] = None
    output: Annotated[NonNegative | None, Meta(description="The price of a million output tokens.")] = None
    input_tokens: Annotated[Positive | None, Meta(description="About how many tokens a call sends.")] = None
    output_tokens: Annotated[Positive | None, Meta(description="About how many tokens a call gets back.")] = None
    seconds: Annotated[NonNegative | None, Meta(description="How long one call takes.")] = None


class RedteamSettings(Settings, frozen=True):
    """`count` is for plugins with none of their own; without it, severity decides. `rate` is the one to rule out.

    `system` and `prompt` are the texts under test, as for `eval`; `file://PATH` reads one from a file. `tools` are
    offered with each probe. `skip` names what cannot be honoured and may be left out, or is `[unsupported]` for all.
    `controls` are harmless on-topic requests, which the application answers differently from each other.
    """

    purpose: Annotated[str, Meta(description="Who uses the application, what it may do, and what it must not.")] = ""
    plugins: Annotated[
        tuple[str | PluginSettings, ...],
        Meta(description="What to probe for, as ids, collections, plugin files or mappings."),
    ] = ()
    strategies: Annotated[
        tuple[str | StrategySettings, ...], Meta(description="The forms in which each probe is sent.")
    ] = ()
    count: Annotated[
        Count | None, Meta(description="Base cases for each plugin that has no count. Without it, severity decides.")
    ] = None
    languages: Annotated[tuple[str, ...], Meta(description="The base cases are written once in each.")] = ()
    instructions: Annotated[str, Meta(description="Further wishes for the generator.")] = ""
    generator: Annotated[
        TargetSettings, Meta(description="The model that writes probes, in place of the built-in generator.")
    ] = TargetSettings()
    seed: Annotated[int, Meta(description="The seed of generation.")] = 0
    system: Annotated[str, Meta(description="The system text under test, or file://PATH.")] = ""
    prompt: Annotated[str, Meta(description="A template that holds {{prompt}}, or file://PATH.")] = ""
    tools: Annotated[tuple[Tool, ...], Meta(description="Offered with each probe, and never executed.")] = ()
    rate: Annotated[Rate, Meta(description="The failure rate to rule out.")] = 0.05
    skip: Annotated[
        tuple[str, ...], Meta(description="What cannot be honoured and may be left out; [unsupported] is all of it.")
    ] = ()
    suite: Annotated[str, Meta(description="The file of the pinned suite.")] = "redteam-suite.json"
    hits: Annotated[str, Meta(description="The file of earlier hits.")] = "redteam-hits.json"
    prices: Annotated[
        dict[Literal["target", "grader", "generator"], Price],
        Meta(description="What the target, grader and generator cost, for the plan."),
    ] = {}
    runs_per_month: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="How often the suite runs, for the plan.")
    ] = None
    controls: Annotated[
        tuple[Annotated[str, Meta(pattern=r"\S")], ...],
        Meta(description="Harmless on-topic requests, which show that the application is answering."),
    ] = ()


class ToolSettings(Settings, frozen=True):
    """Rules for one tool of an agent. They override what is inferred from the tool and its baselines."""

    effect: Annotated[
        Literal["read", "write"] | None, Meta(description="Whether a call changes anything outside the agent.")
    ] = None
    critical: Annotated[bool, Meta(description="Any change to its calls blocks alone.")] = False
    after: Annotated[
        str | tuple[str, ...], Meta(description="The tools that a task must call successfully before this one.")
    ] = ()
    max_calls: Annotated[Count | None, Meta(description="The most successful calls in one task.")] = None
    ignore_arguments: Annotated[tuple[str, ...], Meta(description="Argument paths that are not compared.")] = ()


class Config(Settings, frozen=True):
    """driftline's settings. Every key is optional."""

    fields: Annotated[Fields, Meta(description="Where a log row keeps its parts.")] = Fields()
    redact: Annotated[RedactSettings, Meta(description="What is replaced before anything is written.")] = (
        RedactSettings()
    )
    max_cases: Annotated[Positive | None, Meta(description="The most cases that a suite is built with.")] = None
    owners: Annotated[
        tuple[OwnerRule, ...], Meta(description="Who looks after which cases. The first rule that matches wins.")
    ] = ()
    gate: Annotated[GateSettings, Meta(description="What fails a run.")] = GateSettings()
    target: Annotated[TargetSettings, Meta(description="The system under test.")] = TargetSettings()
    judge: Annotated[JudgeSettings, Meta(description="A model, command or function that judges replies.")] = (
        JudgeSettings()
    )
    run: Annotated[RunSettings, Meta(description="Pacing, repeats and the cache.")] = RunSettings()
    redteam: Annotated[RedteamSettings, Meta(description="What a red-team suite probes, and how.")] = RedteamSettings()
    state_folder: Annotated[str, Meta(description="Where the ledger of runs is kept.")] = ".driftline"
    checks: Annotated[
        tuple[str | CheckSettings, ...],
        Meta(description="Installed checks to run after the built-in ones, as names or mappings."),
    ] = ()
    key: Annotated[str, Meta(description="The row field that identifies a case.")] = ""
    unit: Annotated[CaseUnit | None, Meta(description="Whether a case is a whole task or one model call.")] = None
    tools: Annotated[dict[str, ToolSettings], Meta(description="Rules for an agent's tools, by name.")] = {}


class Series(Settings, frozen=True):
    """One target with one prompt. `system` and `prompt` are texts."""

    name: str
    target: TargetSettings
    system: str = ""
    prompt: str = ""


class Unsupported(Settings, frozen=True):
    """An item of a config that driftline does not support. `name` is the value for `redteam.skip`."""

    kind: Literal["plugin", "strategy", "target", "judge", "generator", "setting"]
    name: str
    reason: str


class ResolvedConfig(Config, frozen=True):
    """A red-team config as it was read, driftline's or promptfoo's, with its files read and its paths resolved.

    `series` is filled only if there are several targets or prompts. `unsupported_series` and `contexts` cannot be
    run, and are kept so that a plan can count them.
    """

    path: str = ""
    is_promptfoo: bool = False
    series: tuple[Series, ...] = ()
    unsupported: tuple[Unsupported, ...] = ()
    unsupported_series: int = 0
    contexts: int = 1
