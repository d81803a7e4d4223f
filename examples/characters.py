"""Prints what transformer.tl writes."""


def show(points: "int32<n>") -> None:  # noqa: F722
    print("".join(map(chr, points)))
