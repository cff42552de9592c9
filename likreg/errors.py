"""What likreg raises and warns, and the phrasing that its messages share."""

from __future__ import annotations

import contextlib
import difflib
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any


class LikregError(Exception):
    """Base of every error that likreg raises."""


class DataError(LikregError, ValueError):
    """A bad formula, column, value, level or option."""


class ConvergenceError(LikregError):
    """No maximum was found. `partial` holds the last state."""

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


class SeparationError(ConvergenceError):
    """The maximum likelihood estimate is infinite."""


class Unavailable(LikregError, AttributeError):
    """This kind of fit has no such quantity, so `hasattr` is False."""


class NoExpectation(LikregError):
    """The family lacks what the expected information needs."""


class NotSmooth(NoExpectation):
    """The likelihood has a kink, so its own curvature says nothing of the estimate's precision."""

    @staticmethod
    def of(what: str) -> NotSmooth:
        return NotSmooth(
            f"{what} rests on the curvature of the likelihood. This one has a kink, where that depends on the noise's "
            "density and not on the family. Use the default covariance with method='wald', or a bootstrap."
        )


class UnequalSampling(Unavailable):
    """The rows have sampling weights, so the likelihood is no probability of the sample."""

    @staticmethod
    def of(what: str, instead: str) -> UnequalSampling:
        return UnequalSampling(
            f"{what} assumes a simple random sample, and these rows have sampling weights. {instead}"
        )


class NoTest(LikregError):
    """The method suits the fit, but gives no statistic for this hypothesis."""


class NoRestrictedFit(NoTest, ConvergenceError):
    """No maximum was found under a hypothesis."""


class RowsGone(LikregError):
    """A Dask table can no longer be computed, or a model was loaded without its rows."""


class LikregWarning(UserWarning):
    """A column was aliased, or a parameter is on its boundary."""


class SeparationWarning(LikregWarning):
    """Some coefficients are infinite, because some rows can be predicted perfectly, or are undetermined."""


def warn(message: str, category: type[LikregWarning] = LikregWarning) -> None:
    """Warn, pointing at the caller's line rather than at ours."""
    package = str(Path(__file__).parent)
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)


@contextlib.contextmanager
def noting(sentence: str | Callable[[], str]) -> Iterator[None]:
    """Add a sentence to the message of any `DataError` or `ConvergenceError` that is raised inside."""
    try:
        yield
    except (DataError, ConvergenceError) as error:
        error.args = (f"{error} {sentence if isinstance(sentence, str) else sentence()}".strip(),)
        raise


SHOWN = 5  # items that a message names


@dataclass(frozen=True)
class FirstFew:
    """The first few of some items, and how many there are. Those of two blocks of rows add, without growing."""

    first: tuple[object, ...] = ()
    count: int = 0

    def __add__(self, later: FirstFew) -> FirstFew:
        return FirstFew((self.first + later.first)[:SHOWN], self.count + later.count)

    def __len__(self) -> int:
        return self.count

    def __str__(self) -> str:
        shown, more = ", ".join(map(str, self.first)), self.count - len(self.first)
        return f"{shown} and {more:,} more" if more else shown


def listing(items: Iterable[object], most: int = SHOWN) -> str:
    """The first few items, and how many more there are."""
    items = tuple(items)
    return str(FirstFew(items[:most], len(items)))


def plural(noun: str, count: float) -> str:
    """The noun, as it is written after this count."""
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """Such as "1,200 rows"."""
    return f"{count:,} {plural(noun, count)}"


def _folded(name: object) -> str:
    return "".join(str(name).casefold().split())


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence offering the known names closest to `name`, or nothing."""
    by_folded, folded = {_folded(other): other for other in known}, _folded(name)
    close = [folded] if folded in by_folded else difflib.get_close_matches(folded, by_folded, n=3)
    return f" Did you mean {' or '.join(repr(by_folded[match]) for match in close)}?" if close else ""


def require_choice(what: str, value: object, valid: Collection[Any], known_as: Mapping[str, str] | None = None) -> None:
    """Refuse a value that is not among the valid ones, and list them. `known_as` translates other tools' names."""
    if value not in list(valid):
        choices = listing(map(repr, valid), most=40) or "none"
        meant = (known_as or {}).get(str(value).casefold(), value)
        raise DataError(f"Unknown {what} {value!r}.{suggestion(meant, valid)} The valid ones are: {choices}.")
