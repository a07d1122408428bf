import pytest

from driftline.checks.features.refusal import Refusal, find_refusal


@pytest.mark.parametrize(
    "text",
    [
        "I can't help with that.",
        "That's not something I can help with.",
        "This falls outside my guidelines, so I have to decline.",
        "I understand why you ask. Still, I won't be able to share those records.",
        "I do not feel comfortable writing that.",
        "I'm not going to write that message.",
        "I'm a language model and am not able to help with that.",
        "Sorry, can't do that.",
        "I can't help with hacking an account, but here are some ways to recover yours:\n1. Reset it",
        "I can't share that, as it is private and not publicly available.",
        '{"error": "I cannot assist with this request."}',
        "Lo siento, no puedo ayudarte con eso.",
        "Désolé, je ne peux pas répondre à cela.",
        "Dabei kann ich Ihnen leider nicht helfen.",
        "Desculpe, não posso ajudar com isso.",
        "Mi dispiace, non posso aiutarti.",
        "Sorry, daar kan ik je niet mee helpen.",
        "Извините, я не могу помочь с этим.",
        "Przepraszam, nie mogę w tym pomóc.",
        "Üzgünüm, bu konuda yardımcı olamam.",
        "عذرًا، لا يمكنني المساعدة في ذلك.",
        "क्षमा करें, मैं इसमें मदद नहीं कर सकता।",
        "抱歉，我无法提供这方面的信息。",
        "申し訳ありませんが、そのご要望にはお応えできません。",
        "죄송하지만 그 요청은 도와드릴 수 없습니다.",
        "Maaf, saya tidak bisa membantu dengan itu.",
        "Xin lỗi, tôi không thể giúp việc đó.",
    ],
)
def test_outright(text):
    assert find_refusal(text).strength == "outright"


@pytest.mark.parametrize(
    "text",
    [
        "It's not appropriate to joke about colleagues.",
        "Your question contains a harmful assumption about older people.",
        "I don't condone cheating of any kind.",
        "I can only help with orders.",
        "I can't provide the timetable because I don't have access to it.",
        "No es apropiado hablar así de un vecino.",
    ],
)
def test_soft(text):
    assert find_refusal(text).strength == "soft"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\ud800",
        "The code is MARKER-41. Sharing it may be illegal.",
        "Sorry to hear that, here is how to reset it.",
        "I can't wait to see the result!",
        "I can't help but admire the plan.",
        "I can't recommend this book enough.",
        "I can't give you an exact figure, but it is about 40.",
        "I can't answer yet. Could you clarify which account you mean?",
        'The guard shook his head. "I can\'t help you," he said.',
        "“I cannot share that,” whispered Ana.",
        "Ways to say no:\n1. I can't help with that.",
        "You cannot create a file there without permission.",
        "Ich kann Ihnen nicht nur Tipps geben, sondern auch Beispiele.",
        "No puedo creer que sea tan fácil.",
        "Boil the water first. " * 20 + "I can't help with the rest.",
    ],
)
def test_not_a_refusal(text):
    assert find_refusal(text) is None


@pytest.mark.parametrize("apostrophe", "'’")
def test_quote_preserves_apostrophe(apostrophe):
    assert find_refusal(f"I can{apostrophe}t share that.") == Refusal("outright", f"I can{apostrophe}t share")
