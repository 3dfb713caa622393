"""Parses one factor of a formula, such as ``log(dose + 1)``, against an allow-list.

Nothing is ever handed to ``eval``. An expression becomes a small tree of known functions, which
``evaluation`` interprets, so a formula from a file or a saved model cannot run code.
"""

import ast
import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from glmstats.core.errors import InputError, misspelt
from glmstats.design.formula.functions import FUNCTIONS, SUMMARIES, SYNONYMS
from glmstats.design.formula.transforms import TRANSFORMS


@dataclass(frozen=True)
class Name:
    column: str


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Node, ...]
    text: str
    #: Literal options of a transform: positional, then by keyword.
    options: tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]] = ((), ())


type Node = Name | Constant | Call


@dataclass(frozen=True)
class Coding:
    """What ``C(...)`` asks for."""

    contrast: str = "treatment"
    reference: Any = None
    levels: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class Expression:
    """One factor of a formula. Two that read the same are the same."""

    label: str  # as it appears in the names of coefficients
    source: str  # text that parses to this expression again
    node: Node = field(compare=False)
    coding: Coding | None = field(default=None, compare=False)
    #: For the first factor of a term that is shrunk, the whole term as it is written.
    term: str | None = None

    @classmethod
    def column(cls, name: str) -> Expression:
        return cls(name, f"Q({name!r})", Name(name))

    @classmethod
    def parse(cls, text: str) -> Expression:
        masked = Masked(text)
        return masked.expression(masked.text)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(dict.fromkeys(node.column for node in walk(self.node) if isinstance(node, Name)))

    @property
    def spelled(self) -> str:
        """As a formula has it, with backticks around a column's name if it needs them."""
        return written(self.label) if self.source == Expression.column(self.label).source else self.source

    @property
    def bare(self) -> str | None:
        """The column, if the expression is one column as it stands or inside ``C()``."""
        return self.node.column if isinstance(self.node, Name) else None

    def calls(self, function: str) -> bool:
        return isinstance(self.node, Call) and self.node.function == function


def walk(node: Node) -> list[Node]:
    """A node and all below it."""
    nodes = [node]
    for each in nodes:
        nodes.extend(each.arguments if isinstance(each, Call) else ())
    return nodes


def written(name: str) -> str:
    """A column's name as a formula must spell it."""
    if (
        re.fullmatch(r"[^\W\d][\w.]*", name)
        and name not in _WORDS
        and name.rpartition(".")[0] not in _MODULES
    ):
        return name
    return f"Q({name!r})" if "`" in name or not name.isprintable() else f"`{name}`"


_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)`|(?P<string>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))"
    r"|(?P<word>\.*(?:\w|[^\x00-\x7f\s])(?:[\w.]|[^\x00-\x7f\s])*)(?P<use>\s*(?:\(|=(?!=)))?|(?P<caret>\^)"
)
_WORDS = {word: word for word in ("and", "or", "not", "in", "if", "else", "True", "False", "None")}
_WORDS |= {"include.lowest": "include_lowest", "TRUE": "True", "FALSE": "False", "as.factor": "factor"}
_MODULES = ("np", "numpy", "math", "contr", "pd")
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.BitAnd: "logical_and",
    ast.And: "logical_and",
    ast.BitOr: "logical_or",
    ast.Or: "logical_or",
    ast.Not: "logical_not",
    ast.Invert: "logical_not",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_CONTRASTS = ("treatment", "sas", "sum", "helmert", "diff", "poly")
#: The codings of shrunk terms, which keep every level: dummies for a curve each; and, for levels that are
#: shrunk themselves, dummies or dummies less their mean. Those two let a new level have no effect.
FULL_CODINGS = ("each", "shrunk", "centred")
#: Deeper expressions would exhaust Python's stack; real ones nest a handful of calls.
_DEEPEST = 100
#: From here on, float64 cannot tell neighbouring whole numbers apart.
EXACT_INTEGERS_BELOW = 2**53


class Masked:
    """Text in which each name and string is a plain identifier, so that any parser can read it.

    Names may then hold dots, spaces, Chinese or Python's keywords. A caret becomes a power, as in R.
    """

    def __init__(self, text: str) -> None:
        #: By placeholder: the text as it was typed, and the column if it names one.
        self._typed: dict[str, str] = {}
        self._columns: dict[str, str] = {}
        self.text = _TOKEN.sub(self._mask, text)

    def _mask(self, match: re.Match[str]) -> str:
        word = match["word"]
        use = match["use"] or ""
        if match["quoted"] is not None:
            return self._placeholder(written(match["quoted"]), match["quoted"])
        if match["string"]:
            return self._placeholder(match["string"], None)
        if word is None:
            return "**" if match["caret"] else match[0]
        owner, _, method = word.rpartition(".")
        if word in _WORDS or owner in _MODULES or (use and not owner):
            return _WORDS.get(word, word) + use
        if use.endswith("("):
            return f"{self._placeholder(owner, owner)}.{method}{use}"
        return word + use if use else self._placeholder(word, word)

    def _placeholder(self, typed: str, column: str | None) -> str:
        key = f"_m{len(self._typed)}_"
        self._typed[key] = typed
        if column is not None:
            self._columns[key] = column
        return key

    def restore(self, text: str) -> str:
        return re.sub(r"_m\d+_", lambda match: self._typed.get(match[0], match[0]), text)

    def expression(self, text: str) -> Expression:
        """Parse a piece of the masked text."""
        if (column := self._columns.get(text.strip())) is not None:
            return Expression.column(column)
        try:
            tree = ast.parse(text.strip(), mode="eval").body
            if _depth(tree) > _DEEPEST:
                raise RecursionError
            label = self.typed(tree)
            if _compares_and_or(tree):
                tree = self._with_and_or_last(text.strip())
            source = self.typed(tree)
            coding, tree = self._unwrap_factor(tree)
            return Expression(label, source, self._node(tree, top=coding is None), coding)
        except InputError:
            raise
        except SyntaxError, ValueError, RecursionError, MemoryError, OverflowError:
            raise InputError(
                f"Cannot read {self.restore(text).strip()[:200]!r} in the formula. Check its brackets, "
                "and put a column name that has spaces or punctuation in backticks: `body mass`."
            ) from None

    @staticmethod
    def _with_and_or_last(text: str) -> ast.expr:
        """The tree in which & and | bind less tightly than comparisons, as in R. In Python they bind more."""
        return ast.parse(text.replace("&", " and ").replace("|", " or "), mode="eval").body

    def bracketed(self) -> str:
        """The text as Python would read it, with brackets around each & or | that is compared."""
        tree = ast.parse(self.text.strip(), mode="eval").body
        return self.typed(_AsWords().visit(tree) if _compares_and_or(tree) else tree)

    def _unwrap_factor(self, tree: ast.expr) -> tuple[Coding | None, ast.expr]:
        """What C(), factor() and relevel() ask for, however they nest; and the expression inside them."""
        if not (isinstance(tree, ast.Call) and self._function(tree.func) in ("C", "relevel") and tree.args):
            return None, tree
        outer = self._coding(tree)
        inner, tree = self._unwrap_factor(tree.args[0])
        if inner is None:
            return outer, tree
        coding = Coding(
            contrast=inner.contrast if outer.contrast == "treatment" else outer.contrast,
            reference=inner.reference if outer.reference is None else outer.reference,
            levels=outer.levels or inner.levels,
        )
        return coding, tree

    def typed(self, tree: ast.expr) -> str:
        """A syntax tree of the masked text, with its names and strings back."""

        def spelled(match: re.Match[str]) -> str:
            typed = self._typed.get(key := match[0], key)
            return typed if key in self._columns or typed == key else repr(ast.literal_eval(typed))

        return re.sub(r"\b_m\d+_\b", spelled, ast.unparse(tree))

    def _refusal(self, tree: ast.expr, reason: str = "") -> InputError:
        return InputError(
            f"{self.typed(tree)} is not allowed in a formula.{reason} Formulas take columns, numbers, "
            "arithmetic, comparisons and the documented functions; compute anything else as a column first."
        )

    def _function(self, tree: ast.expr) -> str:
        name = self.typed(tree)
        owner, _, last = name.rpartition(".")
        return SYNONYMS.get(last, last) if owner in ("", *_MODULES) else name

    def _literal(self, tree: ast.expr) -> Any:
        if isinstance(tree, ast.List | ast.Tuple):
            return tuple(map(self._literal, tree.elts))
        if isinstance(tree, ast.Call) and self.typed(tree.func) == "c":
            return tuple(map(self._literal, tree.args))
        if isinstance(tree, ast.Name) and tree.id in self._typed and tree.id not in self._columns:
            return ast.literal_eval(self._typed[tree.id])
        if isinstance(tree, ast.Name) and self._columns.get(tree.id) in ("inf", "Inf"):
            return math.inf
        if isinstance(tree, ast.Attribute) and self._function(tree) in ("pi", "e", "inf"):
            return getattr(math, tree.attr)
        if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
            if isinstance(size := self._literal(tree.operand), int | float):
                return -size
        elif isinstance(tree, ast.Constant) and isinstance(tree.value, int | float | None):
            return tree.value
        raise self._refusal(tree, " A number, a quoted text or a list of them is needed there.")

    def _node(self, tree: ast.expr, top: bool = False) -> Node:
        """The node for a Python syntax tree. Only at the ``top`` may it be a basis, offset() or cbind()."""
        if isinstance(tree, ast.Name) and tree.id in self._columns:
            return Name(self._columns[tree.id])
        if isinstance(tree, ast.Call):
            return self._call(tree, top)
        if isinstance(tree, ast.BinOp) and type(tree.op) in _OPERATORS:
            return self._apply(_OPERATORS[type(tree.op)], [tree.left, tree.right], tree)
        if isinstance(tree, ast.UnaryOp):
            return self._apply(_OPERATORS[type(tree.op)], [tree.operand], tree)
        if isinstance(tree, ast.IfExp):
            return self._apply("where", [tree.test, tree.body, tree.orelse], tree)
        if isinstance(tree, ast.BoolOp):
            return _chain(_OPERATORS[type(tree.op)], list(map(self._node, tree.values)), self.typed(tree))
        if isinstance(tree, ast.Compare):
            pairs = zip(tree.ops, [tree.left, *tree.comparators], tree.comparators, strict=False)
            return _chain("logical_and", [self._comparison(*pair, tree) for pair in pairs], self.typed(tree))
        value = self._literal(tree) if isinstance(tree, ast.Constant | ast.Name | ast.Attribute) else None
        if value is not None:
            return Constant(
                value if isinstance(value, str) or abs(value) < EXACT_INTEGERS_BELOW else float(value)
            )
        raise self._refusal(tree)

    def _apply(self, function: str, arguments: list[ast.expr], tree: ast.expr) -> Call:
        return Call(function, tuple(map(self._node, arguments)), self.typed(tree))

    def _comparison(self, operator: ast.cmpop, left: ast.expr, right: ast.expr, tree: ast.expr) -> Node:
        if type(operator) in _OPERATORS:
            return self._apply(_OPERATORS[type(operator)], [left, right], tree)
        if not isinstance(operator, ast.In | ast.NotIn) or not getattr(right, "elts", None):
            raise self._refusal(tree)
        tests: list[Node] = [self._apply("equal", [left, item], tree) for item in getattr(right, "elts", ())]
        is_any = _chain("logical_or", tests, self.typed(tree))
        return is_any if isinstance(operator, ast.In) else Call("logical_not", (is_any,), self.typed(tree))

    def _call(self, tree: ast.Call, top: bool) -> Node:
        function = self._function(tree.func)
        arguments = tree.args
        if isinstance(tree.func, ast.Attribute) and "." in function and tree.func.attr in SUMMARIES:
            # x.std() is pandas's, which divides by n - 1; np.std(x) divides by n.
            function = tree.func.attr.replace("std", "sd")
            arguments = [tree.func.value, *arguments]
        if function in TRANSFORMS and arguments and (top or not TRANSFORMS[function].is_basis):
            by_name = tuple((str(word.arg), self._literal(word.value)) for word in tree.keywords)
            options = (tuple(map(self._literal, arguments[1:])), by_name)
            return Call(function, (self._node(arguments[0]),), self.typed(tree), options)
        arity = {"I": 1, "Q": 1}
        if top:
            arity |= {"offset": 1, "cbind": 2}
        arity |= dict.fromkeys(SUMMARIES, 1)
        arity |= {name: known.arity for name, known in FUNCTIONS.items()}
        if function in (*TRANSFORMS, "C", "offset", "cbind") and function not in arity:
            raise self._refusal(tree, f" {function}() takes a column, and cannot stand inside another call.")
        if function not in arity:
            raise self._refusal(
                tree, f" There is no function {function}.{misspelt(function, [*arity, *TRANSFORMS])}"
            )
        if tree.keywords or len(arguments) != arity[function]:
            raise self._refusal(tree, f" {function}() takes {arity[function]} argument(s), without names.")
        if function == "Q":
            return Name(str(self._literal(arguments[0])))
        return self._node(arguments[0]) if function == "I" else self._apply(function, arguments, tree)

    def _coding(self, tree: ast.Call) -> Coding:
        options = {str(word.arg): word.value for word in tree.keywords}
        second = "ref" if self._function(tree.func) == "relevel" else "contrasts"
        options |= dict(zip([second, "too many"], tree.args[1:], strict=False))
        contrast = "treatment"
        reference = options.pop("ref", None) or options.pop("reference", None)
        if (chosen := options.pop("contrasts", None)) is not None:
            contrast = self._function(chosen.func if isinstance(chosen, ast.Call) else chosen).lower()
            if isinstance(chosen, ast.Call) and (chosen.args or chosen.keywords):
                reference, *others = [*chosen.args, *(word.value for word in chosen.keywords)]
                if contrast != "treatment" or others:  # only Treatment(reference) takes an argument
                    contrast = ""
        levels = self._literal(options.pop("levels")) if "levels" in options else None
        if options or contrast not in (*_CONTRASTS, *FULL_CODINGS) or not isinstance(levels, tuple | None):
            raise self._refusal(
                tree, " Write C(x), C(x, ref='b'), C(x, levels=['b', 'a']) or C(x, contr.sum)."
            )
        return Coding(contrast, None if reference is None else self._literal(reference), levels)


def _chain(function: str, nodes: list[Node], text: str) -> Node:
    """Join nodes by a binary function, as a balanced tree."""
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    return Call(function, (_chain(function, nodes[:half], text), _chain(function, nodes[half:], text)), text)


def _is_and_or(tree: ast.AST) -> bool:
    return isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitAnd | ast.BitOr)


def _compares_and_or(tree: ast.AST) -> bool:
    """Whether Python reads a & or | as one side of a comparison, as it does in ``a == 1 | b == 1``."""
    comparisons = (node for node in ast.walk(tree) if isinstance(node, ast.Compare))
    return any(_is_and_or(side) for node in comparisons for side in (node.left, *node.comparators))


class _AsWords(ast.NodeTransformer):
    """Turns & and | into ``and`` and ``or``, keeping the tree's shape."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not _is_and_or(node):
            return node
        return ast.BoolOp(ast.And() if isinstance(node.op, ast.BitAnd) else ast.Or(), [node.left, node.right])


def _depth(tree: ast.AST) -> int:
    return 1 + max(map(_depth, ast.iter_child_nodes(tree)), default=0)
