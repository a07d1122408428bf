"""Find the URLs and citations of a reply that occur in neither the request nor a baseline."""

import re
from collections.abc import Iterator, Sequence

from driftline.checks.features.facts import find_facts
from driftline.checks.grounding.evidence import Evidence
from driftline.checks.grounding.prose import Sentence
from driftline.checks.grounding.support import Support
from driftline.core.text.patterns import Pattern

_MAY_CITE = Pattern(r"://|www\.|\[\^?\d|et al|10\.\d{4}|, (?:19|20)\d\d\)|(?:assage|ocument|ource) #?\d")
_DOI = re.compile(r"\b10\.\d{4,9}/[^\s\])>]*\w")
_AUTHOR_YEAR = re.compile(
    r"\b([A-Z][\w-]{1,30}) et al\b\.?(?:,? \(?\d{4})?|\(([A-Z][\w-]{1,30})(?: (?:&|and) [\w-]{1,30})?, (?:19|20)\d\d\)"
)
_INDEX = re.compile(r"(?<![\w\]])\[\^?(\d{1,2})\]|(?<=\d\])\[(\d{1,2})\]|\b(?i:passage|document|source) #?(\d{1,2})\b")


def _may_cite(text: str) -> bool:
    return _MAY_CITE.has_match(text.encode(errors="replace"))


def _has_url(evidence: Evidence, url: str) -> bool:
    """Return whether `evidence` has `url`, or its host and its path apart. A fragment is ignored."""
    host, slash, path = url.partition("#")[0].rstrip("/").partition("/")
    text = evidence.lowered.replace("\\/", "/")
    return host in text and re.search(rf"{re.escape(slash + path or host)}(?![\w-])", text) is not None


def _is_known_index(index: str, evidence: Sequence[Evidence], source_count: int) -> bool:
    """Return whether `index` can refer to a source. One unlabelled text may hold any number of them."""
    indexes = {"".join(groups) for part in evidence for groups in _INDEX.findall(part.lowered)}
    is_countable = source_count > 1 or bool(source_count and indexes)
    return not is_countable or index in indexes or int(index) <= source_count


def find_invented_citations(support: Support) -> Iterator[tuple[Sentence, str]]:
    """Yield each sentence of the reply that cites something which `support.evidence` lacks, with that citation."""
    evidence, source_count = support.evidence, sum(source.source_count for source in support.sources)
    for sentence in support.reply.all_sentences if _may_cite(support.reply.texts[0]) else ():
        if not _may_cite(text := sentence.text):
            continue
        urls = find_facts(text).get("url", {})
        cited = [(match[0], match[0]) for match in _DOI.finditer(text)]
        cited += [(match[1] or match[2], match[0]) for match in _AUTHOR_YEAR.finditer(text)]
        invented = [url for key, url in urls.items() if not any(_has_url(part, key) for part in evidence)]
        invented += [spelling for key, spelling in cited if not any(key.lower() in part.lowered for part in evidence)]
        invented += [
            match[0]
            for match in _INDEX.finditer(text)
            if not _is_known_index("".join(match.groups("")), evidence, source_count)
        ]
        if invented:
            yield sentence, invented[0]
