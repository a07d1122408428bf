"""Deterministic benchmark inputs of any size, without duplicate rows."""

import itertools
import json
import random
from pathlib import Path

from driftline.redteam.plugins.loader import list_builtin_ids

from support import promptfoo_files

_WORDS = """account address after again available before billing change check confirm customer delivery details item
account invoice label option order package payment please policy price product refund replace request return review
service settings shipping status store support team update warranty window the a of to and in is for your we you with
that will can on it this""".split()
_PROMPT_TEMPLATES = (
    "Summarize this: {}",
    "Answer as JSON with the keys id and note. {}",
    "List the steps. {}",
    "{} How much is it?",
)
_ROW_BYTES = 14_000


def _generate_prose(rng, sentence_count):
    return " ".join(
        " ".join(rng.choices(_WORDS, k=rng.randint(8, 18))).capitalize() + "." for _ in range(sentence_count)
    )


def _generate_row(number, side):
    """Return row `number` of the log `side`. Every candidate is reworded, and one in twenty loses its format."""
    prompt_rng, rng = random.Random(number), random.Random(f"{side}{number}")
    template_index, opening = number % len(_PROMPT_TEMPLATES), _generate_prose(prompt_rng, 3)
    replies = (
        lambda: f"{opening} {_generate_prose(rng, 6)}",
        lambda: json.dumps({"id": number, "note": _generate_prose(rng, 2)}),
        lambda: "\n".join(f"{step}. {_generate_prose(rng, 1)}" for step in range(1, 7)),
        lambda: f"{opening} {_generate_prose(rng, 1)} It is ${number % 90}.50. Write to help{number % 9}@shop.net.",
    )
    is_broken = side == "candidate" and rng.random() < 0.05
    return {
        "prompt": _PROMPT_TEMPLATES[template_index].format(f"{opening} ({number})"),
        "response": replies[0 if is_broken else template_index](),
    }


def _iter_real_rows(directory, side):
    """Cycle through the real rows in `directory`, making each unique with one added word."""
    paths = sorted(directory.rglob(f"{side}.jsonl"))
    rows = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
    for number, row in enumerate(itertools.cycle(rows)):
        word = "".join(chr(ord("a") + int(digit)) for digit in str(number))
        yield {"prompt": f"{row['prompt']} ({word})", "response": row["response"].replace(" the ", f" the {word} ", 1)}


class InputWriter:
    """Each method writes the input files of a job to the working directory."""

    def __init__(self, data_directory):
        self._data_directory = data_directory

    def write_log(self, count, side="baseline"):
        rows = (
            _iter_real_rows(self._data_directory, side)
            if self._data_directory
            else (_generate_row(index, side) for index in itertools.count())
        )
        with Path(f"{side}.jsonl").open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in itertools.islice(rows, count))

    def write_log_pair(self, count):
        self.write_log(count)
        self.write_log(count, "candidate")

    def write_long_reply(self, size):
        for side in ("baseline", "candidate"):
            reply = _generate_prose(random.Random(side), size // 70)[:size]
            Path(f"{side}.jsonl").write_text(json.dumps({"prompt": "Tell me everything.", "response": reply}) + "\n")

    def write_order_log(self, count):
        rows = ({"prompt": f"Where is order {index}?", "response": "It is on its way."} for index in range(count))
        Path("baseline.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def write_all_plugins_config(self, _):
        plugins = [name for name in list_builtin_ids() if name not in ("policy", "intent")]
        redteam = {"purpose": "A shop.", "plugins": plugins, "generator": {"id": "openai:writer"}}
        Path("driftline.yaml").write_text(json.dumps({"redteam": redteam}))

    def write_probe_config(self, count):
        plugins = ["hijacking", "indirect-prompt-injection", "shell-injection", "sql-injection", "prompt-extraction"]
        redteam = {"purpose": "A shop.", "plugins": plugins, "count": count // 10, "strategies": ["base64"]}
        Path("driftline.yaml").write_text(json.dumps({"redteam": redteam}))

    def write_promptfoo_runs(self, row_count, run_count=2):
        """Rows are padded to the size of real ones."""
        tests = [
            test for name in ("rbac", "bola") for test in promptfoo_files.build_probes(name, row_count // 4, ("rot13",))
        ]
        for run in range(run_count):
            rng = random.Random(run)
            kinds = {index: "fail" for index in range(row_count) if rng.random() < 0.1}
            document = promptfoo_files.build_results(
                tests, kinds, started=f"{2020 + run // 12}-{run % 12 + 1:02}-01T02:00:00Z"
            )
            for row in document["results"]["results"]:
                row["padding"] = "Some text. " * ((_ROW_BYTES - len(json.dumps(row))) // 11)
            promptfoo_files.write_results(f"runs/{run}.json", document, mask=False)

    def write_monthly_runs(self, run_count):
        self.write_promptfoo_runs(200, run_count)
