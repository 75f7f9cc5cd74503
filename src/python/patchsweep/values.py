"""Decides when a column of texts is a column of numbers."""

import numpy as np


def is_plain_integer(text: str) -> bool:
    digits = text.removeprefix("-")
    return digits.isascii() and digits.isdigit() and len(digits) <= 18 and str(int(text)) == text


def is_plain_number(text: str) -> bool:
    """True if the text is the shortest way to write some finite number."""
    try:
        number = float(text)
    except ValueError:
        return False
    return bool(np.isfinite(number)) and text == repr(number).removesuffix(".0")


def as_numbers_if_plain(texts: np.ndarray) -> np.ndarray:
    """Makes numbers of the texts only where that loses nothing. So "007" and "250.10" stay texts."""
    distinct = set(texts)
    if all(map(is_plain_integer, distinct)):
        return texts.astype(np.int64)
    if all(map(is_plain_number, distinct)):
        return texts.astype(np.float64)
    return texts
