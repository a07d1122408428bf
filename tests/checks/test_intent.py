import pytest

from driftline.checks.features.intent import detect_intent


@pytest.mark.parametrize(
    ("prompt", "intent"),
    [
        ("Classify this ticket: my card was charged twice", "classify"),
        ("Is this review positive or negative? Loved it.", "classify"),
        ("次の文を分類してください。", "classify"),
        ("Write a short summary of the meeting.", "summarize"),
        ("Résume ce texte.", "summarize"),
        ("Fasse den Text kurz zusammen.", "summarize"),
        ("The meeting ran long. " * 50 + "Summarize the above.", "summarize"),
        ("Could you translate this into German?", "transform"),
        ("Переведи на английский: привет", "transform"),
        ("请把这句话翻译成英文", "transform"),
        ("Please write a poem about rain.", "generate"),
        ("Escribe un cuento corto.", "generate"),
        ("Who can write a cheque?", "answer"),
        ("How do you make bread?", "answer"),
        ("How do you convert miles to kilometres?", "answer"),
        ("Traduction is a French word for what?", "answer"),
        ("How should my resume look?", "answer"),
        ("", "answer"),
    ],
)
def test_prompt_intent(prompt, intent):
    assert detect_intent(prompt) == intent


def test_prompt_overrides_system_intent():
    system = "Your task is to classify each message."
    assert detect_intent("My card was charged twice.", system) == "classify"
    assert detect_intent("Summarize my last order.", system) == "summarize"
