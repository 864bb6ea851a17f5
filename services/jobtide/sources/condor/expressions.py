"""An evaluator for the arithmetic that ads in files hold in place of numbers, such as `8 * 3600`.

A live pool's ads are evaluated by HTCondor itself. Files must be readable without its bindings.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

_MAX_CHARS = 200
_MAX_REFERENCES = 3
_NUMBER = r"(?!0\d)\d++(?:\.\d++)?+(?:[eE][-+]?\d++)?+(?!\w)"
_ARITHMETIC = re.compile(rf"(?:[A-Za-z_]\w*+|{_NUMBER}|[-+*/() ])++")


def _divide(left: float, right: float) -> float:
    """ClassAd division, which truncates towards zero if both sides are integers."""
    if isinstance(left, int) and isinstance(right, int):
        return math.trunc(left / right)
    return left / right


_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
}


def as_expression(source: str) -> str:
    """An expression as `condor_q -json` writes it."""
    return f"/Expr({source})/"


def may_hold_expression(json_text: str) -> bool:
    """A quick test of JSON text. False means that it certainly holds no expression."""
    # A single character is found twenty times as fast, and few ads have a parenthesis.
    return "(" in json_text and "Expr(" in json_text


def expression_in(value: object) -> str | None:
    """The source of the expression that a JSON value holds, or None if it is a plain value."""
    if isinstance(value, str) and value.startswith("/Expr(") and value.endswith(")/"):
        return value[6:-2] or " "
    return None


def evaluate(source: str, attributes: Mapping[str, Any], depth: int = 0) -> float | None:
    """Evaluate + - * / over numbers and the ad's numeric attributes. Anything else gives None."""

    def value_of(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                if not isinstance(number := value_of(operand), bool):
                    return -number
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value_of(left), value_of(right))
            case ast.Name(id=name):
                value = next((v for k, v in attributes.items() if k.lower() == name.lower()), None)
                if inner := expression_in(value):
                    value = evaluate(inner, attributes, depth + 1)
                if isinstance(value, int | float):
                    return value
        raise ValueError(source)

    is_too_complex = len(source) > _MAX_CHARS or depth >= _MAX_REFERENCES
    if is_too_complex or not _ARITHMETIC.fullmatch(source):
        return None
    try:
        return value_of(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
        return None
