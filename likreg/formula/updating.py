"""A formula from an earlier one and a change, in which a dot stands for what was there: R's `update.formula`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from likreg.errors import DataError
from likreg.formula.parser import Node, deparse, parse, parse_expression, with_dots_as
from likreg.formula.specification import Specification
from likreg.formula.terms import simplified


def updated(
    spec: Specification, changes: str | Sequence[str], parameters: Collection[str], start: Collection[str]
) -> list[str]:
    """The formulas after these changes. One whose left side is among `parameters` changes that parameter's formula.

    A main formula that was nonlinear, or that names a new label of `start`, is arithmetic and has no terms to list.
    """
    changes = [changes] if isinstance(changes, str) else changes
    if not isinstance(changes, list | tuple) or not all(isinstance(change, str) for change in changes):
        raise DataError("update takes a formula or a list of them, as in update('. ~ . + x').")
    formulas = dict(zip([None, *spec.targets], spec.formulas, strict=True))
    for position, change in enumerate(changes):
        left, right = parse(f". {change}" if change.lstrip().startswith("~") else change)
        is_later = position > 0 or (left.kind == "name" and left.value in parameters and left != spec.left)
        target = left.value if is_later and left.kind == "name" and left.value != "." else None
        if is_later and target is None:
            raise DataError(f"A later formula starts with a parameter's name, as in 'sigma ~ . + z', not {change!r}.")
        old_left, old_right = parse(formulas.get(target, "y ~ 1"))
        names = set(right.names).difference(spec.variables)
        if target is None and (spec.curve is not None or names.intersection(start)):
            text = _substituted(right, old_right)
        else:
            known = target is None or target in spec.targets
            dot = spec.expansions[list(formulas).index(target)].dot if known else ()
            text = _right_side(right, old_right, dot)
        formulas[target] = f"{_substituted(left, old_left)} ~ {text}"
        if target is not None and text == "1":
            formulas[target] = ""
    return list(filter(None, formulas.values()))


def _substituted(new: Node, old: Node) -> str:
    is_whole = new.label == "." or old.kind in ("name", "call", "group")
    text = with_dots_as(_text(new), _text(old) if is_whole else f"({old.label})")
    return text.replace(f"(({old.label}))", f"({old.label})")


def _text(node: Node) -> str:
    return "." if node.label == "." else deparse(node)


def _right_side(new: Node, old: Node, dot: Sequence[str]) -> str:
    """Each side of a bar is changed on its own, and absorbed effects stay unless the change has a bar."""
    terms, absorbed = new.args if new.kind == "|" else (new, parse_expression("."))
    old_terms, old_absorbed = old.args if old.kind == "|" else (old, parse_expression("1"))
    main, after_bar = _changed(terms, simplified(old_terms, dot)), _changed(absorbed, simplified(old_absorbed, dot))
    return main if after_bar in ("0", "1") else f"{main} | {after_bar}"


def _changed(change: Node, before: str) -> str:
    """Removing a term that is not there is refused, as the fit would pass for the smaller model."""
    new = parse_expression(with_dots_as(_text(change), f"({before})"))
    for k, part in enumerate(new.args if new.kind == "sum" else ()):
        if k and part.kind == "-" and part.args[0].kind != "literal":
            kept, left = (simplified(replace(new, args=new.args[:end]), ()) for end in (k, k + 1))
            if kept == left:
                raise DataError(f"{part.args[0].label} cannot be removed, as it is not among the terms: {kept}.")
    return simplified(new, ())
