"""Finds the parameters of a constructor that take the feature count and the class count."""

import re
from collections.abc import Sequence
from inspect import Parameter

_COUNT_PREFIX = r"(n|num|nb|number_of)_?"
_WIDTH_SUFFIX = r"_?(ch|channels|features|feats|dim|dims|size|width)"
# For each role, the least ambiguous spellings come first.
_INPUT_PATTERNS = (
    rf"in(put)?{_WIDTH_SUFFIX}|(n|d|c|dim|num)_?in(puts?)?|inputs",
    rf"{_COUNT_PREFIX}(node_)?feat(ures?|s)?|feat(ure)?_(dim|size)",
)
_OUTPUT_PATTERNS = (
    rf"{_COUNT_PREFIX}class(es)?|class(es|_count|_num)",
    rf"out(put)?{_WIDTH_SUFFIX}|(n|d|c|dim|num)_?out(puts?)?|outputs",
    rf"{_COUNT_PREFIX}(labels|tasks|targets)",
)
_HYPERPARAMETER_PATTERN = r".*(hid|layer|heads|dropout|depth).*|emb.*|alpha|(?-i:K)"
_SETTING_PATTERN = r".*(hid|layers|heads|dropout|emb|depth).*|h(_.*)?|dim|channels|units|width"
_POSITIONAL_KINDS = (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL)
_VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def find_size_parameters(
    parameters: Sequence[Parameter], takes_dataset: bool = False
) -> tuple[str | None, str | None] | None:
    """Return the parameter names for `in_features` and `out_features`, or None to pass by position.

    A name is None if the constructor does not take that size, as with lazy layers or fixed sizes.
    With `takes_dataset`, it reads the sizes from a dataset, so no parameter gets one by position.

    Raises ValueError if no parameter is named like the class count, and the one that would receive
    it is named like a setting.
    """
    if any(parameter.kind in _POSITIONAL_KINDS for parameter in parameters[:2]):
        return None
    parameters = [parameter for parameter in parameters if parameter.kind not in _VARIADIC_KINDS]
    names = [parameter.name for parameter in parameters]
    input_name, output_name = (
        _find_name(_INPUT_PATTERNS, names),
        _find_name(_OUTPUT_PATTERNS, names),
    )
    if takes_dataset or not parameters:
        return input_name, output_name
    first = parameters[0]
    if len(parameters) > 1 and parameters[1].default is Parameter.empty:
        is_recognized = _find_name(
            [*_INPUT_PATTERNS, *_OUTPUT_PATTERNS, _SETTING_PATTERN], names[:2]
        )
        # In Net(a, b, out_channels=16), a and b can only be the two sizes.
        if _may_be_size(first) and (names[1] == "out_features" or not is_recognized):
            return names[0], names[1]
    first_has_other_role = _find_name([*_OUTPUT_PATTERNS, _SETTING_PATTERN], [first.name])
    if first.default is first.empty and _may_be_size(first) and not first_has_other_role:
        input_name = first.name
    if input_name is None and first.name != output_name:
        input_name = first.name if _may_be_size(first) else None
    elif input_name is None and len(parameters) > 1 and parameters[1].default is Parameter.empty:
        input_name = names[1] if _may_be_size(parameters[1]) else None
    if input_name and output_name is None:
        output_name = next((name for name in names if name != input_name), None)
        if output_name and _find_name([_SETTING_PATTERN], [output_name]):
            raise ValueError(
                f"The constructor's {output_name} would get the number of classes. Name the "
                "parameter that takes it out_features, out_channels or num_classes."
            )
    return input_name, output_name


def _may_be_size(parameter: Parameter) -> bool:
    default = parameter.default
    has_size_default = default is Parameter.empty or default is None or type(default) is int
    return has_size_default and not _find_name([_HYPERPARAMETER_PATTERN], [parameter.name])


def _find_name(patterns: Sequence[str], names: Sequence[str]) -> str | None:
    matches = (name for pattern in patterns for name in names if re.fullmatch(pattern, name, re.I))
    return next(matches, None)
