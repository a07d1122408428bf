"""Coverage-guided fuzzing of the readers, the redactor and the checks.

    python fuzz/fuzz.py TARGET                                 run the target once on each of its seeds
    python fuzz/fuzz.py TARGET DIRECTORY -max_total_time=150   fuzz; further options are libFuzzer's
    python fuzz/fuzz.py TARGET DIRECTORY/failures/FILE         replay one input

Only fuzzing needs atheris (`pip install atheris`). Its release 3.1.0 has no wheel for Python 3.15.

TARGET    input                                 invariant
logs      JSON, JSONL, CSV and TSV, or gzipped  importing the output again gives the same prompts and replies
redactor  text and JSON                         a second pass changes nothing; JSON stays valid; the prefilter agrees
runs      promptfoo's results, run records      the record can be stored, audited, explained and put in a trend
config    promptfoo's red-team configs          the config can be planned
suite     suite files                           the suite can be listed, summarized and used in the gate
assess    a request, baselines and candidates   the gate assesses them

A failure is any exception other than DriftlineError, or an input that takes over a second. Fuzzing continues after
one: the shortest input for each kind of failure is saved in DIRECTORY/failures, with its traceback. Add each to the
tests of the package that failed.
"""

import json
import random
import sys
import tempfile
import time
import traceback
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import msgspec

# These are lazy so that atheris can instrument driftline before it is imported.
lazy import atheris
lazy from seeds import SAMPLES, build_seeds
lazy from targets import TARGETS, write_file

lazy from driftline import DriftlineError

SLOW_INPUT_SECONDS = 1
EDGE_VALUES = [None, True, 0, -1, 1, 3, 10**7, 2**63, 10**400, 0.5, 1e308, float("nan"), [], {}]
EDGE_VALUES += ["", " ", "\0", "\ud83d", "²", "9" * 5000, "[" * 3000, "{}", "null", "0001-01-01T00:00:00+09:00"]
EDGE_VALUES += ["file://", "file://a.yaml", "{{x}}"]


def iter_slots(value):
    """Yield `(container, key)` for each item nested in the JSON `value`."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_slots(value[key])


def mutate_text(text, rng):
    offset = rng.randint(0, len(text))
    fragment = rng.choice([*SAMPLES["fragments"], *EDGE_VALUES, rng.choice(SAMPLES["texts"])])
    if rng.random() < 0.5:
        return text[:offset] + str(fragment) * rng.choice((1, 1, 1, 1, 300)) + text[offset:]
    return atheris.Mutate(text.encode(errors="replace"), len(text) * 4 + 16).decode(errors="replace")


def mutate_input(seed_slots, data, max_size, random_seed):
    """Make one structural change to the JSON `data`, with values from `seed_slots`. Otherwise mutate its bytes."""
    rng = random.Random(random_seed)
    with suppress(ValueError, RecursionError, IndexError):
        container, key = rng.choice(list(iter_slots(value := json.loads(data))))
        (source, source_key), operation = rng.choice(seed_slots), rng.randrange(10)
        if operation == 0:
            del container[key]
        elif operation == 1:
            container[key] = rng.choice(([container[key]], json.dumps(container[key])))
        elif operation == 2 and isinstance(container, list):
            container.append(container[key])
        elif operation <= 3:
            container[str(source_key) if operation == 2 else key] = source[source_key]
        else:
            is_text = operation > 5 and isinstance(container[key], str)
            container[key] = mutate_text(container[key], rng) if is_text else rng.choice(EDGE_VALUES)
        if rng.random() < 0.9:
            return json.dumps(value).encode()[:max_size]
    return atheris.Mutate(data, max_size)


def record_failure(target, data):
    """Run `target` on `data`, and save `data` if it is the shortest input with its kind of failure."""
    start_time, failure_name, stack_trace = time.process_time(), "", ""
    try:
        target(data)
    except DriftlineError:
        pass
    except Exception as error:  # noqa: BLE001
        frames = traceback.extract_tb(error.__traceback__)
        last_frame = ([frame for frame in frames if "/driftline/" in frame.filename] or frames)[-1]
        failure_name = f"{type(error).__name__}-{Path(last_frame.filename).stem}-{last_frame.lineno}"
        stack_trace = traceback.format_exc(-6)
    elapsed_seconds = time.process_time() - start_time
    if failure_name or elapsed_seconds > SLOW_INPUT_SECONDS:
        path = Path("failures", failure_name or f"slow-{elapsed_seconds:.0f}")
        if not path.exists() or path.stat().st_size > len(data):
            path.write_bytes(data)
            path.with_suffix(".txt").write_text(stack_trace, errors="replace")


def encode_seed(seed):
    return seed if isinstance(seed, bytes) else msgspec.json.encode(seed)


def get_target(target_name):
    return TARGETS.get(target_name) or sys.exit(__doc__)


def run_seeds(target_name):
    target, seeds = get_target(target_name), build_seeds()[target_name]
    for seed in seeds:
        with suppress(DriftlineError):
            target(encode_seed(seed))
    print(f"{len(seeds)} seeds passed.")


def run_fuzzer(target_name, libfuzzer_options):
    # Never exited, because driftline imports most of its modules on first use.
    atheris.instrument_imports(include=["driftline"]).__enter__()
    target, seeds = get_target(target_name), build_seeds()[target_name]
    for directory in ("corpus", "failures"):
        Path(directory).mkdir(exist_ok=True)
    for index, seed in enumerate(seeds):
        write_file(f"corpus/seed-{index}", encode_seed(seed))
    seed_slots = list(iter_slots([json.loads(encode_seed(seed)) for seed in seeds if not isinstance(seed, bytes)]))
    arguments = [sys.argv[0], "corpus", "-max_len=30000", "-len_control=0", "-timeout=25", *libfuzzer_options]
    atheris.Setup(arguments, partial(record_failure, target), custom_mutator=partial(mutate_input, seed_slots))
    atheris.Fuzz()


def main():
    match sys.argv[1:]:
        case [target_name]:
            with tempfile.TemporaryDirectory() as directory, chdir(directory):
                run_seeds(target_name)
        case [target_name, path] if Path(path).is_file():
            data = Path(path).read_bytes()
            with tempfile.TemporaryDirectory() as directory, chdir(directory):
                get_target(target_name)(data)
        case [target_name, directory, *libfuzzer_options]:
            Path(directory).mkdir(parents=True, exist_ok=True)
            with chdir(directory):
                run_fuzzer(target_name, libfuzzer_options)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
