"""The templates that have one name, and which of them a call means."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from cudakit._kernels import templates
from cudakit._kernels.arguments import places
from cudakit._kernels.calls import Call
from cudakit._kernels.instance import Instance
from cudakit.core._compiler.syntax.outline import KernelDeclaration
from cudakit.core._native.errors import KernelArgumentError


class Overloads:
    """Kernel templates of one name.

    Args:
        declarations: All the kernels of that name, of which at least one is a template.
        written: The C++ of the first template arguments, as in `module["name<float>"]`.
        spellings: The source's own names for some of the dtypes' C++ types.
    """

    def __init__(
        self, declarations: list[KernelDeclaration], written: list[str], spellings: Mapping[str, str]
    ) -> None:
        self._instance_for = functools.partial(templates.instance_for, spellings=spellings)
        self._templates = [each for each in declarations if each.template]
        self._written, self._is_overloaded = written, len(declarations) > 1
        # Whether the name gives all the template arguments that have no default, so that nothing is deduced.
        self.is_complete = bool(written) and any(
            all(each.default for each in one.template[len(written) :]) for one in self._templates
        )

    def has_parameter_among(self, keywords: Sequence[str]) -> bool:
        return any(each.name in keywords for one in self._templates for each in one.template)

    def default_instance(self) -> Instance:
        """Returns the instance that needs no argument deduced, or raises ValueError."""
        first, *others = self._templates
        if others or not all(each.default or each.is_pack for each in first.template[len(self._written) :]):
            example = f"{first.qualified_name}<{', '.join(each.name for each in first.template)}>"
            raise ValueError(f'{first.name} has no code until it is called: name an instance, "{example}"')
        return self._instance_for(first, self._written, (), {}, is_overloaded=False)

    def instance_to_inspect(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> Instance:
        """Returns the instance for a call, or for template arguments alone."""
        first, *others = self._templates
        if arguments or others or not {each.name for each in first.template}.issuperset(keywords):
            return self.choose([*arguments, *keywords.values()], tuple(keywords))[0]
        return self._instance_for(first, self._written, (), keywords, is_overloaded=self._is_overloaded)

    def call_of(self, count: int, keywords: Sequence[str]) -> Call:
        """Returns which values decide the instance, in calls with these keywords and so many other arguments."""
        typed, ranked, literal = set(), set(), set()
        leaders: dict[str, int] = {}  # For a template parameter, the first array that decides it
        named: dict[int, str] = {}
        for template, order in self._taking(count, keywords):
            unbound = (each for each in template.template[len(self._written) :] if each.name not in keywords)
            rest = template._replace(template=tuple(unbound))
            for parameter, index in zip(templates.parameters_for(template, len(order)), order, strict=True):
                is_tensor = templates.is_tensor(parameter.type)
                if templates.deduces_type(rest, parameter):
                    typed.add(index)
                    named[index] = templates.named_by(parameter.type)[0]
                    if (is_tensor or parameter.type.depth == 1) and not (
                        parameter.is_pack or self._is_overloaded
                    ):
                        leaders.setdefault(named[index], index)
                if templates.deduces_rank(rest, parameter) or (is_tensor and self._is_overloaded):
                    ranked.add(index)
            literal |= set(range(count + len(keywords))) - set(order)
        following = {index for index in typed if leaders.get(named[index], index) != index}
        return Call(tuple(typed - following), tuple(ranked), tuple(literal), tuple(following))

    def choose(self, values: Sequence[object], keywords: Sequence[str]) -> tuple[Instance, list[int]]:
        """Returns the instance for a call, and the index in `values` of each argument."""
        count = len(values) - len(keywords)
        candidates = self._taking(count, keywords)
        of_rank = [
            (one, order)
            for one, order in candidates
            if templates.ranks_fit(one, [values[at] for at in order])
        ]
        found, errors = {}, []
        for template, order in of_rank or candidates[:1]:
            named = {name: values[index] for index, name in enumerate(keywords, count) if index not in order}
            arguments = [values[index] for index in order]
            try:
                instance = self._instance_for(
                    template, self._written, arguments, named, is_overloaded=self._is_overloaded
                )
            except KernelArgumentError as error:
                errors.append(str(error))
            else:  # Between those that differ only in their constraints, the compiler chooses.
                found[instance.title, *(each.type for each in template.parameters)] = instance, order
        if len(found) > 1:
            listed = "; ".join(template.parameter_list for template, _ in of_rank)
            errors = [
                f"several templates named {candidates[0][0].name} take these arguments: {listed}. Rename one."
            ]
        if len(found) != 1:
            raise KernelArgumentError("\n".join(errors))
        return found.popitem()[1]

    def _taking(self, count: int, keywords: Sequence[str]) -> list[tuple[KernelDeclaration, list[int]]]:
        """Returns the templates that take such a call, each with the places of its arguments."""
        found, errors = [], []
        for template in self._templates:
            names, own = (
                [each.name for each in template.parameters],
                [each.name for each in template.template],
            )
            if names and template.parameters[-1].is_pack:
                names[-1:] = [""] * (count - len(names) + 1)
            try:
                found.append((template, places(template.name, names, count, keywords, own)))
            except KernelArgumentError as error:
                errors.append(str(error))
        if not found:
            raise KernelArgumentError("\n".join(errors))
        return found
