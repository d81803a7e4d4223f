"""A library's header, for C and C++."""

from __future__ import annotations

import math
from collections.abc import Iterator
from textwrap import wrap

from tensorlang.backends.entries import Entry
from tensorlang.backends.native.shipping import names
from tensorlang.backends.native.shipping.library import Library
from tensorlang.ir import DType, known

_FLOATS = {"float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t"}

_TEMPLATE = """\
/* {prefix}, as built by Tensorlang for {platform}.
 *
 * Tensors are row-major, and an output must not overlap another argument. No call allocates memory.
 * Use each context from one thread at a time. Different contexts may be used at once.
 */
#ifndef TENSORLANG_{prefix}_H
#define TENSORLANG_{prefix}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* It takes {library.context_bytes:,} bytes: {library.variable_bytes:,} for the variables that calls update,
 * {library.packed_bytes:,} for packed copies of weights, and the rest as working memory.
 */
typedef struct {prefix}_context {prefix}_context;

/* A new context, or NULL if memory is short or the processor is too old. Then {prefix}_error(NULL) says why. */
{prefix}_context *{prefix}_create(void);

/* Frees a context. NULL is allowed. */
void {prefix}_destroy({prefix}_context *context);

/* Why the last call failed, with its stack trace, in UTF-8; or "". The text lasts until the next call. */
const char *{prefix}_error({prefix}_context *context);

{functions}
#ifdef __cplusplus
}}
#endif

#endif
"""


def header(library: Library, platform: str) -> str:
    entries = library.entries.items()
    functions = ("\n".join(_declaration(library.prefix, library.functions[name], entry)) for name, entry in entries)
    return _TEMPLATE.format(prefix=library.prefix, platform=platform, library=library, functions="\n".join(functions))


def _c_type(dtype: DType) -> str:
    return f"{dtype.name}_t" if dtype.is_integer else _FLOATS.get(dtype.name, "bool")


def _declaration(prefix: str, function: str, entry: Entry) -> Iterator[str]:
    program, context = entry.program, f"{prefix}_context"
    labels = names.parameters([*entry.inputs, *entry.outputs])
    roles = ["in"] * len(program.inputs) + ["out"] * len(program.outputs)
    params, width = [f"{context} *context"], max(map(len, labels), default=0)
    yield f"/* Gives 0 on success.{' It updates the context.' if program.writes else ''}"
    for label, role, node in zip(labels, roles, (*program.inputs, *program.outputs), strict=True):
        count = math.prod(known(node.shape))
        form = ", as bits" if node.dtype.wide is not node.dtype else ""
        yield f" *   {role:<3}  {label:<{width}}  {node.type}: {count:,} element{'s' * (count != 1)}{form}"
        params.append(f"{'const ' * (role == 'in')}{_c_type(node.dtype)} *{label}")
    yield " */"
    signature = f"int~{function}({', '.join(param.replace(' ', '~') for param in params)});"
    yield from (
        line.replace("~", " ") for line in wrap(signature, 120, subsequent_indent="    ", break_long_words=False)
    )
    yield ""
