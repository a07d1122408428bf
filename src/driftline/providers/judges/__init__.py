"""Models, commands and functions that grade a reply against a rubric."""

from driftline.providers.judges.judge import Judge
from driftline.providers.judges.question import DEFAULT_RUBRIC, Question, Verdict

__all__ = ["DEFAULT_RUBRIC", "Judge", "Question", "Verdict"]
