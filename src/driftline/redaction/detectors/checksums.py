"""The check digits that distinguish a card, account or identity number from other numbers."""

from driftline.redaction.detectors.rules import extract_digits


def _compute_weighted_sum(digits: str, weights: range | tuple[int, ...]) -> int:
    return sum(int(digit) * weight for digit, weight in zip(digits, weights, strict=False))


def compute_luhn_remainder(digits: str) -> int:
    """Return 0 if `digits` passes the Luhn check."""
    return (sum(map(int, digits[::-2])) + sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])) % 10


def compute_iban_remainder(iban: str) -> int:
    """Return 1 if `iban` is valid."""
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97


def is_spanish_id(text: str) -> bool:
    number = extract_digits(text.translate(str.maketrans("XYZ", "012"))[:1] + text[1:-1])
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(number) % 23] == text[-1]


def is_brazilian_id(text: str) -> bool:
    digits = extract_digits(text)
    return all(
        _compute_weighted_sum(digits, range(size + 1, 1, -1)) * 10 % 11 % 10 == int(digits[size]) for size in (9, 10)
    )


def is_chinese_id(text: str) -> bool:
    weights = tuple(pow(2, 17 - index, 11) for index in range(17))
    return "10X98765432"[_compute_weighted_sum(text, weights) % 11] == text[-1].upper()


def is_french_id(text: str) -> bool:
    digits = extract_digits(text)
    return 97 - int(digits[:13]) % 97 == int(digits[13:])


def is_swedish_id(text: str) -> bool:
    return compute_luhn_remainder(extract_digits(text)[-10:]) == 0
