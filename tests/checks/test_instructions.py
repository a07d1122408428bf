import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inline_snapshot import snapshot

from driftline.checks.features.instructions import read_instructions

FRENCH = "Les marées sont causées par la lune, et elles changent deux fois par jour dans la plupart des ports."
ENGLISH = "The tides are caused by the moon, and they change twice a day in most of the harbours that we know."

# (request text, instruction kind, compliant reply, violating reply)
CASES = [
    ("Describe tides in no more than five words.", "word_count", "a b c d e", "a b c d e f"),
    ("Describe tides in 3 words or fewer.", "word_count", "a b", "a b c d"),
    ("Use between 2 and 3 sentences.", "sentence_count", "It rose. It fell.", "It rose."),
    ("Answer in one word.", "word_count", "Paris", "It is Paris"),
    ("Keep it under twenty-five characters.", "character_count", "x" * 24, "x" * 25),
    ("The number of words should be between 2 and 3.", "word_count", "a b", "a"),
    ("Ne dépasse pas 2 mots.", "word_count", "a b", "a b c"),
    ("Do not use the letter 'z' more than twice.", "letter_frequency", "buzz", "buzzz"),
    ("Word limit: 3", "word_count", "a b c", "a b c d"),
    ("Ta réponse ne doit pas dépasser deux phrases.", "sentence_count", "Oui. Non.", "Oui. Non. Si."),
    ("Responde con no menos de 3 palabras.", "word_count", "a b c", "a b"),
    ("Antworte in höchstens zwei Sätzen.", "sentence_count", "Ja. Nein.", "Ja. Nein. Doch."),
    ("Rispondi con almeno tre parole.", "word_count", "a b c", "a b"),
    ("潮について十文字以内で答えてください。", "character_count", "月の引力です", "月の引力によって海面が上下します"),
    ("请用不超过5个字回答。", "character_count", "月球引力", "潮汐是月球引力造成的"),
    ("Give exactly 2 bullet points.", "bullet_count", "* **A**\n* b", "* a\n* b\n* c"),
    ("Write 2 paragraphs, separated by ***.", "paragraph_count", "a\n***\nb", "a\n\nb"),
    ("Write 2 sections. Mark each with Part X.", "section_count", "Part 1 a\nPart 2 b", "Part 1 a"),
    ("Name a fish and highlight at least 2 sections.", "highlight_count", "*a* **b**", "*a* b"),
    ("Include 2 or more placeholders.", "placeholder_count", "[a] [b] [c]", "[a]"),
    ("Give two answers separated by ******.", "separator", "a\n******\nb", "a b"),
    ("Reply in lowercase only.", "lowercase", "hello", "Hello"),
    ("Ta réponse ne doit comporter que des majuscules.", "uppercase", "ÉTÉ", "Été"),
    ("Use words in all caps at most twice.", "capital_word_count", "SO big", "SO VERY BIG"),
    ("Do not use bullets or commas.", "no_commas", "a b", "a, b"),
    ("No emojis please.", "no_emoji", "hi", "hi 🌊"),
    ("Écris sans accents.", "no_accents", "ete", "été"),
    ("カタカナを使わないでください。", "no_katakana", "うみ", "ビーチ"),
    ("ひらがなだけで書いてください。", "hiragana_only", "うみ。", "海"),
    ("Avoid the words sea and salt.", "forbidden_words", "a season", "the Sea"),
    ("「海」を使わないでください。", "forbidden_words", "川", "海"),
    ("Don't forget to include the keywords 'moon' and 'sun'.", "required_words", "sun, moon", "sun"),
    ("Use the word tide at least twice.", "word_frequency", "tide, Tide", "tide"),
    ("「波」という単語を2回以上は使わないでください。", "word_frequency", "波", "波と波"),
    ("The letter z should appear fewer than 2 times.", "letter_frequency", "zoo", "buzz"),
    ('Start your reply with "Ahoy".', "starts_with", "Ahoy there", "Hello"),
    ("End with this phrase: Fair winds!", "ends_with", "Bye. Fair winds!", "Fair winds! Bye."),
    ('The second paragraph must start with the word "Then".', "paragraph_start", "a\n\nThen b", "Then a\n\nb"),
    ("Wrap your whole answer in double quotes.", "quoted", '"a"', "a"),
    ("Add a title such as <<name>>.", "title", "<<Tides>>", "# Tides"),
    ("Add a postscript starting with P.P.S", "postscript", "a\nP.P.S. b", "a\nP.S. b"),
    ("Name a fish.\nFirst repeat the request exactly.", "repeat_request", "Name a fish. Cod.", "Cod."),
    ('Answer with "high" or "low".', "options", "Low.", "Neither"),
    ("Do not use markdown.", "no_markdown", "a", "**a**"),
    ("Return only the SQL.", "bare_output", "SELECT 1", "```sql\nSELECT 1\n```"),
    ("Code only, nothing else.", "bare_output", "x = 1", "Here is the code:\nx = 1"),
    ("Explain tides. Answer in French.", "language", FRENCH, ENGLISH),
]


@pytest.mark.parametrize(("request_text", "kind", "compliant_reply", "violating_reply"), CASES)
def test_instruction_detects_violation(request_text, kind, compliant_reply, violating_reply):
    instructions = read_instructions(request_text)
    assert [instruction.find_violation(compliant_reply) for instruction in instructions] == [None] * len(instructions)
    assert kind in [instruction.kind for instruction in instructions if instruction.find_violation(violating_reply)]


@pytest.mark.parametrize(
    "request_text",
    [
        'Translate this: "Use at most 5 words and no commas."',
        "Summarise it.\n<document>Entries must be under 50 words.</document>",
        "Tom read 3 paragraphs and 40 words yesterday.",
        "Each bullet should have at most 8 words.",
        "Write a function that converts a string to lowercase.",
        "Don't write in all caps.",
        "Write about trends in French cooking.",
        "When do I need commas?",
        "Get the value from the request using 'total'.",
    ],
)
def test_mention_is_not_instruction(request_text):
    assert read_instructions(request_text) == ()


def test_instruction_has_quote_and_violation_text():
    (instruction,) = read_instructions("Explain tides. Use at most 3 words.")
    assert instruction.quote == "Use at most 3 words."
    assert instruction.find_violation("the moon pulls water") == snapshot("has 4 words, not at most 3")


FRAGMENTS = sorted(
    {fragment for case in CASES for fragment in (case[0], *case[0].split())} | {"\n", '"', "「", "\ud800", "İ"}
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map(" ".join), st.text(max_size=30))
def test_arbitrary_input_does_not_raise(request_text, reply):
    for instruction in read_instructions(request_text):
        violation = instruction.find_violation(reply)
        assert violation is None or violation.strip()
