"""The table that `anova`, `means` and `contrasts` return."""

from __future__ import annotations

import html

import pandas as pd


class TermTable(pd.DataFrame):
    """A DataFrame that prints `attrs["heading"]` above itself and `attrs["notes"]` below. Each is a list of lines."""

    @property
    def _constructor(self) -> type[TermTable]:
        return TermTable

    def __repr__(self) -> str:
        return "\n".join([*self.attrs.get("heading", ()), super().__repr__(), *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str | None:
        above, below = (
            "".join(f"<p>{html.escape(line)}</p>" for line in self.attrs.get(key, ())) for key in ("heading", "notes")
        )
        return (table := pd.DataFrame(self)._repr_html_()) and above + table + below
