"""The section "random_effects": their modes, and the cross products that give the errors of predictions."""

from __future__ import annotations

import functools
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from likreg.estimation.estimate import Estimate
from likreg.likelihood.latent.build import arranged
from likreg.likelihood.latent.model import Mixed
from likreg.likelihood.latent.posterior import Posterior
from likreg.likelihood.latent.structure import Structure
from likreg.likelihood.regression.model import Regression
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.block_cholesky import Cells, Pattern
from likreg.saving.file import Section
from likreg.saving.values import array, numbers, require


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedMixed(Mixed):
    """It knows the effects given the data, at the estimate."""

    given_data: Posterior | None

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(LoadedMixed, **{each.name: getattr(self, each.name) for each in fields(self)}), ()

    def posterior(self, theta: Floats) -> Any:
        return self.given_data


def stored_effects(estimate: Estimate, latent: Mixed) -> Section:
    structure = latent.structure
    stored: Section = {"reml": latent.reml, "nodes": latent.nodes, "terms": []}
    if not structure.terms:
        return stored
    posterior, names = latent.posterior(estimate.theta), _groups(structure)
    pattern = posterior.roots.pattern
    cross = pattern.split(posterior.cross)
    stored["terms"] = [
        {
            "group": term.group,
            "effects": [term.prefix + name for name in term.names],
            "basis": numbers(term.basis),
            "modes": numbers(term.basis @ pattern.split(posterior.effects)[term.factor][term.effects]),
            "with_coordinates": numbers(cross[term.factor][term.effects].transpose(0, 2, 1)),
        }
        for term in structure.terms
    ]
    if len(names) > 1:
        cells = pd.DataFrame({name: pattern.cells[f, f].of_row for f, name in enumerate(names)}).drop_duplicates()
        stored["cells"] = cells.sort_values(names).to_dict("list")
    stored["cross_products"] = [
        {"groups": [names[f], names[g]], "values": numbers(posterior.gram[f, g][:, :, _in_order(cells)])}
        for (f, g), cells in pattern.cells.items()
    ]
    return stored


def _groups(structure: Structure) -> list[str]:
    return [terms[0].group for terms in structure.by_factor]


def _in_order(cells: Cells) -> Array:
    """The pairs of levels, by the first and then by the second."""
    return slice(None) if isinstance(cells.left, slice) else np.lexsort((cells.right, cells.left))


def read_effects(stored: Section, regression: Regression, theta: Floats) -> LoadedMixed:
    terms = iter(stored["terms"])
    structure = arranged(
        regression, lambda _, columns: array(next(terms)["basis"], *[columns.stop - columns.start] * 2)
    )
    written = [[term.group, [term.prefix + name for name in term.names]] for term in structure.terms]
    require(written == [[each["group"], each["effects"]] for each in stored["terms"]], "it lists other random effects")
    in_cholesky = Mixed(regression, structure, stored["reml"]).in_cholesky(theta)
    posterior = _read_posterior(stored, structure, in_cholesky) if structure.terms else None
    return LoadedMixed(regression, structure, stored["reml"], nodes=stored["nodes"], given_data=posterior)


def _read_posterior(stored: Section, structure: Structure, in_cholesky: Floats) -> Posterior:
    names, shapes = _groups(structure), structure.shapes
    codes = [np.array(stored["cells"][name]) for name in names] if len(names) > 1 else [np.arange(shapes[0][1])]
    pattern = Pattern(codes, shapes)
    modes, cross = np.zeros(pattern.size), np.zeros((pattern.size, structure.n_fixed))
    for term, own in zip(structure.terms, stored["terms"], strict=True):
        q, levels = len(term.names), shapes[term.factor][1]
        effects = np.linalg.solve(term.basis, array(own["modes"], q, levels))
        pattern.split(modes)[term.factor][term.effects] = np.linalg.lstsq(term.root(in_cholesky), effects)[0]
        products = array(own["with_coordinates"], q, structure.n_fixed, levels)
        pattern.split(cross)[term.factor][term.effects] = products.transpose(0, 2, 1)
    by_pair, gram = {tuple(each["groups"]): each["values"] for each in stored["cross_products"]}, {}
    for (f, g), cells in pattern.cells.items():
        gram[f, g] = np.empty(shape := (shapes[f][0], shapes[g][0], cells.size))
        gram[f, g][:, :, _in_order(cells)] = array(by_pair[names[f], names[g]], *shape)
    return Posterior(structure, structure.roots(in_cholesky, pattern), modes, gram, cross)
