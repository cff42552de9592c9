"""Two simulated tables from *An Introduction to Statistical Learning*. LICENSE.txt has their credit and licence."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

__all__ = ["credit", "default"]


def credit() -> pd.DataFrame:
    """Credit card balances of 400 customers.

    The book's file spells one level of `Gender` as " Male", which sorts first. Here it is "Male", so "Female" is
    the reference level.

    >>> lr.datasets.credit().shape
    (400, 12)
    """
    return pd.read_csv(Path(__file__).with_name("credit.csv"))


def default() -> pd.DataFrame:
    """Whether each of 10,000 customers defaulted on their credit card debt.

    >>> list(lr.datasets.default().columns)
    ['default', 'student', 'balance', 'income']
    """
    return pd.read_csv(Path(__file__).with_name("default.csv"))
