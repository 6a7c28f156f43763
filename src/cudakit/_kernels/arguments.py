"""Puts arguments that are given by name in their places."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from cudakit.core._native.errors import KernelArgumentError, wrong_count


def places(
    title: str,
    names: Sequence[str],
    positional: int,
    keywords: Sequence[str],
    template_names: Collection[str] = (),
) -> list[int]:
    """Returns, for each parameter, the index of its value among the positional values and then the keywords' values.

    Args:
        title: The kernel, for messages.
        names: Its parameters' names, each empty if it has none.
        positional: How many values are given by position.
        keywords: The names of the rest.
        template_names: Keywords that are not arguments.
    """
    found = dict(enumerate(range(positional)))
    for index, keyword in enumerate(keywords, positional):
        if keyword in template_names:
            continue
        if not keyword or keyword not in names:
            known = ", ".join(filter(None, (*names, *template_names)))
            listing = f"It has: {known}" if known else "Give its arguments by position"
            raise KernelArgumentError(f"{title} has no parameter named {keyword!r}. {listing}")
        if found.setdefault(names.index(keyword), index) != index:
            raise KernelArgumentError(f"{title}: the argument {keyword} is given twice")
    if len(found) != len(names):
        missing = [name or f"argument {place + 1}" for place, name in enumerate(names) if place not in found]
        # If all the arguments are given by position, any one may be the missing one.
        is_any_named = bool(set(keywords).difference(template_names))
        raise wrong_count(title, names, len(found), missing if is_any_named else ())
    return [found[place] for place in range(len(names))]
