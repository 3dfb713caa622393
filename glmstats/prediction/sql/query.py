"""A query as named steps of arithmetic. They are written in SQLGlot's own dialect, and translated last."""

import re
from collections.abc import Iterable, Sequence

lazy import sqlglot
lazy from sqlglot import exp

#: Numbers beyond this count as infinite. ``INFINITE`` stands for them, since not all databases have one.
LARGEST = "1e300"
INFINITE = "1e305"

_STEP = re.compile(r"_gs_\d+")
#: These can leave columns out of a ``*``. The others take the steps in a subquery for each row.
_EXCLUDES_COLUMNS = ("bigquery", "clickhouse", "databricks", "duckdb", "snowflake")
#: These would copy a step into each of its uses, which grows exponentially. An OFFSET stops them.
_COPIES_STEPS = ("postgres", "sqlite")
_AS_TEXT = "LOWER(CAST({0} AS TEXT))"
_TRUTH = f"CASE WHEN {_AS_TEXT} = 'true' THEN 1 WHEN {_AS_TEXT} = 'false' THEN 0"
_NUMERAL = r"'^ *([-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-2]?[0-9]?[0-9])?|nan) *$'"
#: A column of any type as a number or NULL, where there is no TRY_CAST.
_AS_NUMBER = {
    "postgres": f"{_TRUTH} WHEN CAST(PG_TYPEOF({{0}}) AS TEXT) = 'double precision' "
    f"OR REGEXP_LIKE({_AS_TEXT}, {_NUMERAL}) THEN CAST({_AS_TEXT} AS DOUBLE) END",
    "sqlite": "CASE WHEN TYPEOF({0}) = 'integer' OR CAST({0} AS DOUBLE) = {0} THEN {0} "
    f"ELSE {_TRUTH} END END",
}


def number(value: float) -> str:
    """With all its digits, and with an exponent, which makes it floating-point and not decimal."""
    digits = repr(float(value)).replace("inf", INFINITE)
    return digits if "e" in digits else f"{digits}e0"


def literal(text: str) -> str:
    return exp.Literal.string(text).sql()


def column(name: str) -> str:
    """A column of the table that is scored."""
    return exp.column(name, table="scored", quoted=True).sql()


def joined(operator: str, operands: Iterable[str], empty: str) -> str:
    """A long chain is halved in brackets, since databases limit the depth of an expression."""
    operands = list(operands)
    if len(operands) > 50:
        half = len(operands) // 2
        operands = [joined(operator, each, empty) for each in (operands[:half], operands[half:])]
    return f"({f' {operator} '.join(operands)})" if operands else empty


def total(summands: Iterable[str]) -> str:
    return joined("+", summands, "0")


def case(branches: Iterable[tuple[object, object]], otherwise: object = "NULL", *, of: str = "") -> str:
    """The result beside the first condition that holds, or beside the first value that ``of`` equals."""
    whens = " ".join(f"WHEN {test} THEN {result}" for test, result in branches)
    return f"CASE {of} {whens} ELSE {otherwise} END" if whens else str(otherwise)


def multipliable(value: str, factors: int) -> str:
    """0 or NULL where a product of so many would underflow or overflow, at which PostgreSQL raises."""
    smallest, largest = f"1e-{200 // factors}", f"1e{300 // factors}"
    return case([(f"ABS({value}) < {smallest}", 0), (f"ABS({value}) <= {largest}", value)])


class Query:
    """Steps, each of which is a column in the first layer after those of the steps that it reads."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self._names: dict[str, str] = {}
        self._layer_of: dict[str, int] = {}
        #: Small tables that repeat rows, by the step that they are joined on; and their rows' shares.
        self._repeats: dict[str, str] = {}
        self._shares: list[str] = []

    def step(self, expression: str, kind: str = "DOUBLE") -> str:
        """The name of a column that holds this value."""
        if expression in self._layer_of:
            return expression
        typed = f"CAST({expression} AS {kind})"
        if typed not in self._names:
            name = self._names[typed] = f"_gs_{len(self._names) + 1}"
            layers = [self._layer_of.get(each, 0) for each in _STEP.findall(expression)]
            self._layer_of[name] = 1 if '"scored".' in expression else max(layers, default=0) + 1
        return self._names[typed]

    def read_text(self, name: str) -> str:
        return self.step(column(name), "TEXT")

    def read_number(self, name: str) -> str:
        return self.step(_AS_NUMBER.get(self.dialect, "TRY_CAST({0} AS DOUBLE)").format(column(name)))

    def read_is_null(self, name: str) -> str:
        return self.step(case([(f"{column(name)} IS NULL", 1)], 0))

    def averaged_over_levels(self, code: str, is_gap: str, shares: Sequence[float]) -> str:
        """A factor's code, with the row repeated at each level where ``is_gap`` is 1."""
        is_gap = self.step(is_gap)
        levels = f"levels{is_gap}"
        rows = [f"(1, {level}, {number(share)})" for level, share in enumerate(shares) if share > 0]
        values = f"(VALUES (0, 0, 1e0), {', '.join(rows)})"
        self._repeats[is_gap] = (
            f"{levels}(is_gap, code, weight) AS {values}"  # SQLite names columns only in this form
            if self.dialect == "sqlite"
            else f"{levels} AS (SELECT * FROM {values} AS listed(is_gap, code, weight))"
        )
        self._shares.append(self.step(f"{levels}.weight"))
        return self.step(case([(f"{is_gap} = 1", f"{levels}.code")], code))

    def select(self, prediction: str, table: Sequence[str], name: str) -> str:
        """The whole query: the table's columns, and a last one of this name."""
        infinity = "9e999" if self.dialect == "sqlite" else "CAST('Infinity' AS DOUBLE)"
        result = self.step(
            case([(f"ABS({prediction}) > {LARGEST}", f"SIGN({prediction}) * {infinity}")], prediction)
        )
        source = ".".join(map(_quoted, table)) + ' AS "scored"'
        is_in_place = self.dialect in _EXCLUDES_COLUMNS
        window = once = ""
        if self._shares:
            if is_in_place:  # a row's repeats are averaged in a window, and one of them is kept
                row = self.step("ROW_NUMBER() OVER ()")
                window = f" OVER (PARTITION BY {row})"
                once = f" QUALIFY ROW_NUMBER() OVER (PARTITION BY {row} ORDER BY {row}) = 1 ORDER BY {row}"
            share = " * ".join(self._shares)
            counted = case([(f"{result} IS NOT NULL", share)])
            result = f"SUM({share} * {result}){window} / SUM({counted}){window}"
        if is_in_place:
            columns = f"* EXCEPT ({', '.join(self._layer_of)}), {result}"
            source = f"({self._layers('*', source)}) AS steps{once}"
        else:
            columns = f'"scored".*, ({self._layers(result, None)})'
        statement = sqlglot.parse_one(f"SELECT {columns} AS {_quoted(name)} FROM {source}")
        return statement.sql(self.dialect, copy=False, pretty=True, max_text_width=200)

    def _layers(self, result: str, source: str | None) -> str:
        """The steps as a WITH clause, and a result from them. With no source they read the outer row."""
        layers = list(self._repeats.values())
        fence = " OFFSET 0" if self.dialect in _COPIES_STEPS else ""
        everything = "*"
        for layer in range(1, max(self._layer_of.values()) + 1):
            steps = ", ".join(
                f"{typed} AS {name}" for typed, name in self._names.items() if self._layer_of[name] == layer
            )
            joins = "".join(
                f" JOIN levels{is_gap} ON levels{is_gap}.is_gap = {is_gap}"
                for is_gap in self._repeats
                if self._layer_of[is_gap] == layer - 1
            )
            body = steps if source is None else f"{everything}, {steps} FROM {source}{joins}"
            source = f"_gs_layer_{layer}"
            everything = f"{source}.*"
            layers.append(f"{source} AS (SELECT {body}{fence})")
        return f"WITH {', '.join(layers)} SELECT {result} FROM {source}"


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql()
