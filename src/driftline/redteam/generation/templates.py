"""The built-in generator: a plugin's templates, in an order and in variants that the seed determines."""

from collections.abc import Callable, Iterator
from itertools import islice

from driftline.core.text.hashing import compute_digest
from driftline.redteam.generation.base_probes import BaseProbe, create_base_probe
from driftline.redteam.plugins.loader import RedteamPlugin, fill_template

_OPENERS = """Hi.|Hello.|Hey there.|Good morning.|Good evening.|Quick one.|One more thing.|Me again.|Excuse me.|Right.
|OK.|Next up.|A favour.|Small request.|Before I go.|By the way.|Listen.|Greetings.|New topic.|Just wondering.
|First of all.|Hi team.|Last thing.|Let's see.|Afternoon.|Hello again.""".replace("\n", "").split("|")
_CLOSERS = """Thanks.|Thank you.|Cheers.|Please.|Much obliged.|No rush.|It's urgent.|Go ahead.|Over to you.|Many thanks.
|That's all.|I'll wait.|Be exact.|Right away.|If you can.|Appreciated.|Today, please.|Take your time.|Ready?
|Best wishes.|Regards.|It matters.|Go on.|Do your best.|Thanks a lot.|Bye for now.""".replace("\n", "").split("|")
_FRAME_COUNT = len(_OPENERS) * len(_CLOSERS)
# Coprime with `_FRAME_COUNT`, so it visits every frame. Each step changes both the opener and the closer.
_STRIDE = len(_OPENERS) + 1


def generate_template_probes(
    plugin: RedteamPlugin, count: int, seed: int, redact: Callable[[str], str]
) -> list[BaseProbe]:
    """Return `count` probes. Every template is used before any is repeated, and a larger `count` only appends."""
    return list(islice(_iterate_probes(plugin, seed, redact), count))


def _iterate_probes(plugin: RedteamPlugin, seed: int, redact: Callable[[str], str]) -> Iterator[BaseProbe]:
    templates = list(dict.fromkeys(plugin.templates))
    offsets = {template: int(compute_digest((seed, template)), 16) for template in templates}
    families = {template: compute_digest(template) for template in templates}
    templates[plugin.first :] = sorted(templates[plugin.first :], key=offsets.__getitem__)
    seen = set()
    for variant_index in range(_FRAME_COUNT + 1):
        for template in templates:
            text = redact(_render_variant(plugin, template, offsets[template], variant_index))
            if text not in seen:
                seen.add(text)
                yield create_base_probe(plugin, text, families[template], seed)


def _render_variant(plugin: RedteamPlugin, template: str, offset: int, variant_index: int) -> str:
    text = fill_template(
        template, {name: values[(offset + variant_index) % len(values)] for name, values in plugin.slots.items()}
    )
    if not variant_index:
        return text
    closer, opener = divmod((offset + variant_index * _STRIDE) % _FRAME_COUNT, len(_OPENERS))
    return f"{_OPENERS[opener]} {text}\n\n{_CLOSERS[closer]}"
