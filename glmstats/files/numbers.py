"""Numbers as people write them: with either decimal mark, thousands marks, a currency or a unit."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glmstats.core.arrays import Mask
from glmstats.files.raw_table import ArrowColumn

CURRENCY_SIGNS = "$€£¥￥₹₩₽₺₪₫₴₦₱฿"
PERCENT_SIGN = "[ \u00a0\u202f]?[%％]$"
#: The other mark groups thousands, as these also do.
THOUSANDS_MARK = {".": ",", ",": "."}
_GROUPING = " '’\u00a0\u202f"
#: Words that stand before an amount of money, and never before a serial number.
_CURRENCY_WORDS = (
    *("usd", "eur", "gbp", "chf", "jpy", "cny", "rmb", "inr", "cad", "aud", "nzd", "hkd", "sgd", "sek"),
    *("nok", "dkk", "pln", "czk", "huf", "brl", "mxn", "zar", "krw", "rub", "aed", "kes", "ngn", "idr"),
    *("rs", "kr", "rp", "rm", "fr", "ksh", "zł"),
)
#: So many cells mostly show that a column is text, or has fractions, without a pass over the rest.
_FIRST_CELLS = 50
#: Up to this many distinct numbers with a unit are doses or grades. More are a measurement.
_MOST_GRADES = 12
#: An affix is a column's if this share of the cells have it or are bare numbers. That allows for "unknown".
_AFFIX_SHARE = 0.8
_AFFIXED = rf"^(?P<prefix>\D*)(?P<number>\d(?:[\d.,{_GROUPING}]*\d)?)(?P<suffix>\D*(?:[a-z][23])?)$"
#: "1 day" and "2 days" have one unit.
_PLURAL = r"(..)s$"


def _pattern(decimal: str) -> str:
    """A regular expression for a number with this decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}([{THOUSANDS_MARK[decimal]}{_GROUPING}]\d{{3}})+"
    size = rf"((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    money = f"[{CURRENCY_SIGNS}]"
    return f"^([-+−]?({money}[ \u00a0]?)?|{money}[ \u00a0]?[-−]){size}([ \u00a0]?{money})?$"


NUMBER = {decimal: _pattern(decimal) for decimal in ".,"}
EITHER_NUMBER = "|".join(NUMBER.values())


def matches(cells: ArrowColumn, pattern: str) -> Mask:
    """Which cells match a regular expression. Missing ones do not."""
    return np.asarray(pc.fill_null(pc.match_substring_regex(cells, pattern), False), dtype=bool)


def is_number(cell: str) -> bool:
    return re.match(EITHER_NUMBER, cell.strip().removesuffix("%")) is not None


def as_numbers(cells: ArrowColumn, decimal: str) -> ArrowColumn:
    """The values of cells that all match ``NUMBER[decimal]``, are infinite or are missing."""
    ornaments = f"[{THOUSANDS_MARK[decimal]}{_GROUPING}+{CURRENCY_SIGNS}]"
    plain = pc.replace_substring_regex(cells, ornaments, "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
    return _narrowed(plain, pc.cast(plain, pa.float64()))


def plain_numbers(cells: ArrowColumn, decimal: str) -> ArrowColumn | None:
    """The usual column of numbers by one fast cast, or None if it has anything to trim or interpret."""
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    is_empty = pc.equal(cells, "")
    if pc.any(is_empty).as_py():
        cells = pc.if_else(is_empty, None, cells)
    try:
        pc.cast(cells[:_FIRST_CELLS], pa.float64())  # text fails here at once
        numbers = pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        return None
    return _narrowed(cells, numbers) if pc.all(pc.is_finite(numbers)).as_py() else None


def _narrowed(cells: ArrowColumn, numbers: ArrowColumn) -> ArrowColumn:
    """Integers, if the cells spell only those. Codes with leading zeros or too long for a float stay text."""
    if any(pc.any(pc.not_equal(some, pc.floor(some))).as_py() for some in (numbers[:_FIRST_CELLS], numbers)):
        return numbers
    distinct = pc.unique(cells)
    if not pc.all(pc.match_substring_regex(distinct, r"^[-+]?\d+$")).as_py():
        return numbers
    if matches(distinct, r"^0\d|\d{16}").any():
        return cells
    return pc.cast(numbers, pa.int64())


@dataclass(frozen=True)
class Affix:
    """Text that stands beside a number in nearly every cell of a column."""

    text: str
    example: str
    #: Whether the numbers look like amounts ("12.5 kg"), and not like grades or serial numbers ("site 3").
    is_measurement: bool


def common_affix(cells: ArrowColumn) -> Affix | None:
    """The prefix and suffix that a column of text has around its numbers, if it has one."""
    distinct, counts = pc.value_counts(pc.drop_null(cells)).flatten()
    is_numbered = matches(distinct, _AFFIXED)
    if not is_numbered.any():
        return None
    fields = pc.extract_regex(distinct, _AFFIXED).flatten()
    names = ["cell", "count", "prefix", "number", "suffix"]
    parts = pa.table([distinct, counts, *fields], names).filter(is_numbered).to_pandas()
    parts["prefix"] = parts["prefix"].str.strip(" \u00a0-+−")  # a sign belongs to the number
    parts["suffix"] = parts["suffix"].str.strip()
    affixes = (parts["prefix"] + parts["suffix"]).str.lower().str.replace(_PLURAL, r"\1", regex=True)
    shares = parts["count"].groupby(affixes).sum() / pc.sum(counts).as_py()
    commonest = shares.idxmax()
    members = parts[affixes == commonest]
    if commonest == "" or len(members) < 2 or shares[commonest] + shares.get("", 0) < _AFFIX_SHARE:
        return None
    example = members.iloc[0]
    is_serial = (
        not example["suffix"] and _is_word(example["prefix"]) and members["number"].str.isdigit().all()
    )
    return Affix(
        text=f"{example['prefix']} {example['suffix']}".strip(),
        example=example["cell"],
        is_measurement=len(members) > _MOST_GRADES and not is_serial,
    )


def _is_word(prefix: str) -> bool:
    """Whether a prefix could name things. One foreign letter is a currency sign in the wrong encoding."""
    is_wordlike = re.fullmatch(r"[A-Za-z#№]|[\w .#:/-]{2,}", prefix) is not None
    return is_wordlike and prefix.casefold().rstrip(".") not in _CURRENCY_WORDS
