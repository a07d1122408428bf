"""Assess one reply to one case."""

from driftline.checks.assessment import Candidate, assess_cases
from driftline.checks.pipeline import CheckPipeline
from driftline.core.models.messages import Reply, Request
from driftline.core.models.suite import Case


def check_reply(request, baselines, candidate):
    def to_reply(reply):
        return Reply(reply) if isinstance(reply, str) else reply

    request = Request(request) if isinstance(request, str) else request
    case = Case("0", request, tuple(map(to_reply, baselines if isinstance(baselines, list) else [baselines])))
    return assess_cases([(case, [Candidate(to_reply(candidate))])], CheckPipeline([case]))[0]


def get_levels(assessment):
    return {finding.signal: finding.level for finding in assessment.findings}


TABLE = "| Plan | Price |\n|---|---|\n| Basic | low |\n| Pro | high |"
CODE = "```python\ndef flip(text):\n    return text[::-1]\n```"
