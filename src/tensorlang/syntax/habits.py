"""Syntax from other languages, and how Tensorlang writes it. This is consulted only where parsing has failed."""

from __future__ import annotations

import re

from tensorlang.diagnostics import CompileError, Origin, Span

_VALUE = r"[\w.:]+(?:\[[^\]]*\]|\([^()]*\))*"

# A pattern that must reach the place of the error, the message, and the fix. Both may use the pattern's groups.
_HABITS = (
    (r"\b(def|fn|fun|function) +(\w+) *\(([^()]*)\)", r"a function starts with `func`, not `\1`",
     r"write `func \2(\3) { emit ... }`"),
    (r"\blambda\b *([^:]*):", "there is no `lambda`", r"write `func(\1) { emit ... }`"),
    (r"=>", "there is no `=>`", "write `func(x) { emit ... }`"),
    (r"\bclass +(\w+)", "there are no classes",
     r"a layer is a macro: `func \1[size] { var w = ...; emit apply = func(x) { emit ... } }`"),
    (r"\b(?:import|from) +(numpy|torch|jax|tensorflow|math|random|scipy|keras|flax)\b.*", r"`\1` is not imported",
     "`exp`, `zeros` and their kin, and the modules `nn`, `train`, `random`, `data` and `tf`, need no import"),
    (r"\bfrom +([\w.]+) +import +(\w+).*", "there is no `from ... import`", r'write `import "\1"`, then `\1.\2`'),
    (r'\bimport +"?([\w./]+)"? +as +(\w+)', "an import's name comes before its path", r'write `import \2 "\1"`'),
    (r"\bimport +([\w./]+)\s*$", "an import's path is in double quotes", r'write `import "\1"`'),
    (r"\bfor +(\w+) +in +range\(([^,]+), *([^,]+)\) *:", "a block is written in braces",
     r"write `for \1 in \2..\3 { ... }`"),
    (r"\bfor +(\w+) +in +range\(([^,]+)\) *:", "a block is written in braces", r"write `for \1 in 0..\2 { ... }`"),
    (r"\btqdm\(.*", "there is no `tqdm`", "call `progress(i, n)` in the loop"),
    (r"\.\.[^.,\[\]{]+\.\.", "a range has no step", "count by ones, and compute the value: `let j = n - 2 * i`"),
    (r"\bis +(?:not +)?None\b", "there is no `None`", "give the input a default, as in `x = false`, and test that"),
    (rf"\bif +({_VALUE}) +in +({_VALUE})", "`in` belongs to `for`", r"write `isIn(\1, \2)`"),
    (r"\bfunc\b[^{]*[(,] *\*+(\w+)", "there is no `*` before an input", r"write `\1...` to collect the other inputs"),
    (r"\bfor *\(.*;.*", "a loop has no brackets around its head",
     "write `for i in 0..n { ... }`, or `for i = 0; i < n { emit i = i + 1 }`"),
    (r"\belif\b +([^:{]*[^:{ ])", "there is no `elif`", r"write `} else if \1 { ... }`"),
    (r"\bwhile\b *([^:{]*[^:{ ])", "there is no `while`",
     r"write `for name = first; \1 { emit name = next }`, with the names that change"),
    (r"^\s*(?:\} *)?((?:if|else|for|func)\b[^{]*?) *:(?:\s[^{]*)?$", "a block is written in braces",
     r"write `\1 { ... }`"),
    (rf"\[(.+?) for (\w+) in ({_VALUE}) *\]", "there are no list comprehensions",
     r"write `for \2 in \3 { yield \1 }`; a counted loop is `for i in 0..n`"),
    (rf"(-?{_VALUE}) if (.+?) else (.+)", "`if` comes before its values", r"write `if \2 { \1 } else { \3 }`"),
    (r"(?:= *|emit +)([^=?][^?]*?) *\? *(.+?) : *(.+)", "there is no `? :`", r"write `if \1 { \2 } else { \3 }`"),
    (r"\band\b", "there is no `and`", "write `&&`"),
    (r"\bor\b", "there is no `or`", "write `||`"),
    (r"\bnot +(\w*)", "there is no `not`", "write `!`, as in `!(x > 0)`"),
    (rf"\bemit +({_VALUE}) *(\*\*|[-+*/%@])= *(.*)", r"there is no `\2=`", r"write `emit \1 = \1 \2 ...`"),
    (rf"({_VALUE}) *(\*\*|[-+*/%@])=", r"there is no `\2=`",
     r"write `\1 = \1 \2 ...`, or `emit \1 = \1 \2 ...` for a name that a loop carries"),
    (r"(\w+)\+\+", "there is no `++`", r"write `\1 = \1 + 1`, or `emit \1 = \1 + 1` for a name that a loop carries"),
    (r"(\w+) *:=", "there is no `:=`", r"write `\1 = ...`"),
    (r"^\s*(?:let +|var +)?(\w+) *: +(\w+)\b[^=]*=", "a type follows its name without a colon",
     r"write `let \1 float32 = ...`, with `var` in place of `let` for a variable"),
    (r"\bconst +(\w+)", "there is no `const`", r"write `\1 = ...`; only a `var` can change"),
    (r"^\s*\(?(\w+) *, *(\w+)[\w, ]*\)? *= *(\w+\.shape)$", "there are no tuples to unpack",
     r"write `\1 = \3[0]` and `\2 = \3[1]`"),
    (r"^\s*\(?(\w+) *, *(\w+)[\w, ]*\)? *=(?!=)", "there are no tuples to unpack",
     r"name the result and read its outputs: `r = f(x)`, then `\1 = r:0` and `\2 = r:1`"),
    (r"\b(?:return|emit) +\(?[^,(){}]+,[^{}]*", "there are no tuples",
     "emit each output on its own line, as in `emit sum = a + b`; the caller reads `r:sum`"),
    (r"\bfunc\b[^{]*\) *(?:->|\w)", "a function does not declare its result's type",
     "it is inferred: write `func name(x float32<n>) { ... }`"),
    (r"[(\[,] *(?:axis|dim) *=(?!=) *(-?\w+)", "a keyword is given with a colon, not `=`",
     r"write `axis: \1`; a reduction takes `squeezingAxes: \1` to drop the axis, or `alongAxes: \1` to keep it"),
    (r"[(\[,] *(\w+) *=(?!=) *(-?[\w.]+(?= *[,)\]])|)", "a keyword is given with a colon, not `=`",
     r"write `\1: \2`, with a space after the colon"),
    (r"\bif\b[^{]*[^=!<>]=(?!=)", "`=` binds a name, and `==` compares", "write `==`"),
    (r"(?:===|!==|<>|=<)", "there is no such comparison", "write `==`, `!=`, `<=` or `>=`"),
    (rf"({_VALUE}) *\^ *(-?[\w.]+)", "`^` is the value of the statement above, not a power", r"write `\1 ** \2`"),
    (r"\w+ *(?:<<|>>)", "there are no shift operators", "write `shiftLeft(x, by)` or `shiftRight(x, by)`"),
    (r"\[[^\[\]]*::[^\[\]]*\]", "a range has no step",
     "write `x.reversed()` for `x[::-1]`, and positions such as `x[range(n) * 2]` for `x[::2]`"),
    (r'\b[fr]"', "a string has no prefix", 'give `print` several values: `print("loss", loss)`'),
    (r'"""', "there are no triple-quoted strings", "document a function with `///` comments above it"),
    (r'\{ *"?\w*"?: ', "there are no dictionaries",
     "named values are a function's outputs: `emit a = 1`, read as `r:a`"),
    (r"^\s*(print|assert) +([^(\s].*)", r"`\1` is a function", r"write `\1(\2)`"),
    (r"^\s*(try|except|with|del|raise|global)\b *\S*", r"there is no `\1`",
     'remove it; `assert(condition, "why")` stops a program, and only a `var` changes'),
    (r"^\s*@\w+", "there are no decorators", "every function is compiled; transform one as in `grad[f]` or `vmap[f]`"),
    (r"(?<![\w.])0[xXbBoO]\w+", "numbers are written in decimal", "write it like `255`"),
    (r"(?<![\w.])(\d+\.?\d*)[fFL]\b", "a number has no suffix", r"write `\1`, or `float32(\1)`"),
    (r"(?<![\w.])(\d+(?:\.\d+)?)([a-df-zA-DF-Z]\w*)", "a name cannot start with a digit",
     r"to multiply, write `\1 * \2`"),
    (r"\b(?:u?int|b?float)\d+<[^<>]*>.*", "a type with a shape stands only in an annotation",
     "write `zeros(<2, 3>, float32)`, or `let x float32<2, 3> = 0`"),
)  # fmt: skip


def explain(error: CompileError) -> None:
    """Reword a syntax error if a habit from another language accounts for it."""
    if (span := error.span) is None or error.kind != "syntax":
        return
    start = span.source.text.rfind("\n", 0, span.start) + 1
    line = re.split(r"[\r\n]", span.source.text[start : start + 400], maxsplit=1)[0]
    # Words in strings and comments are no habits.
    code = re.sub(
        r'"(?:[^"\\]|\\.)+"|(//.*)', lambda m: "" if m[1] else '"' + "_" * (len(m[0]) - 2) + '"', line
    ).rstrip()
    for pattern, message, fix in _HABITS:
        for match in re.finditer(pattern, code):
            if match.start() <= span.start - start <= match.end():

                def filled(text: str, match: re.Match[str] = match) -> str:
                    return re.sub(r"\\(\d)", lambda group: line[slice(*match.span(int(group[1])))] or "...", text)

                _reword(error, filled(message), filled(fix), Span(span.source, start, start + len(code)), match)
                return


def _reword(error: CompileError, message: str, fix: str, line: Span, match: re.Match[str]) -> None:
    assert error.origin
    indent = len(match[0]) - len(match[0].lstrip("([, \t"))
    error.origin = Origin(Span(line.source, line.start + match.start() + indent, line.start + match.end()), "")
    error.args, error.message, error.hint, error.kind = (message,), message, fix, "habit"
