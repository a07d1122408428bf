"""Describe in a run's notes where the replay of its tasks may not be valid."""

from driftline.core.text.formatting import format_count
from driftline.runner.session import RunSession
from driftline.runner.tasks.recorded_results import find_invalid_turn, list_user_messages

_MAX_LISTED_CASE_COUNT = 5
_TURN_NOTE_PREFIX = "Later user turns were replayed as recorded"
_INFERRED_TOOLS_NOTE = (
    "Some tasks have no tool definitions, so the model got names and argument types inferred from the recorded calls, "
    "without descriptions. That alone can change what it does; log `tools` with each request."
)


def build_task_notes(session: RunSession, *, has_inferred_tools: bool) -> tuple[str, ...]:
    """Return the notes of `session.header`, with those about its tasks brought up to date."""
    notes = [note for note in session.header.notes if not note.startswith((_TURN_NOTE_PREFIX, _INFERRED_TOOLS_NOTE))]
    if has_inferred_tools:
        notes.append(_INFERRED_TOOLS_NOTE)
    task_count, locations = 0, []
    for case in session.cases:
        trials = session.load_trials(case) if any(map(list_user_messages, case.baselines)) else []
        if replies := [trial.reply for trial in trials if trial.reply and list_user_messages(trial.reply)]:
            task_count += 1
            turns = (find_invalid_turn(reply, case.baselines, session.pipeline.tools) for reply in replies)
            if turn := min(filter(None, turns), default=None):
                locations.append(f"{case.id[:8]} from turn {turn}")
    if task_count:
        note = (
            f"{_TURN_NOTE_PREFIX} in {format_count(task_count, 'task')}. "
            "A turn is valid only while the agent has asked and done what the baseline had."
        )
        if locations:
            listed = ", ".join(locations[:_MAX_LISTED_CASE_COUNT])
            note += f" Its writes differed before a turn in {len(locations):,} of them, such as {listed}."
        notes.append(note)
    return tuple(notes)
