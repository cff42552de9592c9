"""The scaled factorisation, against closed forms on matrices whose variables have very different units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from likreg.numerics.linalg import ScaledSymmetric, dependent_columns, independent_columns, r_factor

UNITS = np.array([1e-60, 1e40])


def in_units(matrix):
    return np.array(matrix, float) * np.outer(UNITS, UNITS)


def test_a_definite_matrix():
    matrix = in_units([[2, 1], [1, 2]])
    factor = ScaledSymmetric(matrix)
    assert factor.is_definite(0.49)
    assert not factor.is_definite(0.51)
    assert_allclose(factor.inverse * np.outer(UNITS, UNITS), np.array([[2, -1], [-1, 2]]) / 3)
    assert_allclose(factor.solve(UNITS) * UNITS, 1 / 3)
    assert_allclose(factor.quadratic_form(UNITS), 2 / 3)
    assert_allclose(factor.logdet, np.log(3e-40))
    assert_allclose(factor.pivots, np.sqrt([2, 1.5]) * UNITS)
    assert_allclose(factor.inverse_root.T @ matrix @ factor.inverse_root, np.eye(2), atol=1e-15)


def test_an_indefinite_matrix_can_be_solved():
    factor = ScaledSymmetric(in_units([[1, 2], [2, 1]]))
    assert not factor.is_definite()
    assert_allclose(factor.solve(UNITS) * UNITS, 1 / 3)
    assert_allclose(factor.eigen[0], [-1, 3])


def test_a_singular_matrix_has_only_a_generalised_inverse():
    factor = ScaledSymmetric(np.ones((2, 2)))
    assert np.isnan(factor.inverse).all()
    assert_allclose(factor.pseudo_quadratic_form(np.array([3.0, 3.0]), 1e-9), (9, 1))


def test_rank_is_judged_on_the_scale_of_another_matrix():
    rounding = np.diag([1, 1e-16])
    assert ScaledSymmetric(rounding).rank(1e-9) == 2
    assert ScaledSymmetric(rounding, like=np.eye(2)).rank(1e-9) == 1


def test_empty_and_undefined_matrices():
    empty = ScaledSymmetric(np.zeros((0, 0)))
    assert empty.is_definite(1e-13)
    assert empty.inverse.shape == (0, 0)
    assert empty.quadratic_form(np.zeros(0)) == empty.logdet == 0
    assert empty.pseudo_quadratic_form(np.zeros(0), 1e-9) == (0, 0)
    assert not ScaledSymmetric(np.diag([1, np.nan])).is_definite()


@pytest.mark.parametrize("n", [30, 400])
def test_aliased_columns_are_skipped_in_order(n):
    rng = np.random.default_rng(n)
    x, aliased = rng.normal(size=(n, 150)), np.arange(150) % 7 == 3
    for j in np.flatnonzero(aliased):
        x[:, j] = x[:, :j] @ rng.normal(size=j) / j * (j != 10)
    aliased |= np.cumsum(~aliased) > n
    r = r_factor(x)
    kept, factor = independent_columns(np.pad(r, ((0, 150 - len(r)), (0, 0))))
    assert kept.tolist() == np.flatnonzero(~aliased).tolist()
    np.testing.assert_allclose(factor.T @ factor, x[:, kept].T @ x[:, kept], atol=1e-10)
    assert dependent_columns(x.T @ x, 1e-8).tolist() == aliased.tolist()
