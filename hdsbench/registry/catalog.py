"""Lookup of registered models, datasets, metrics and studies by name."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path

from hdsbench.errors import UsageError, create_unknown_name_error
from hdsbench.formatting import normalize_name
from hdsbench.registry.pyg_models import PYG_PREFIX, get_pyg_model, is_pyg_name
from hdsbench.registry.specs import Dataset, DatasetFamily, Model, Spec

DigestFunction = Callable[[], str | None]
Name = str | PathLike[str]

# The dataset family that loads a dataset from a file system path.
PATH_FAMILY = "path"


class Catalog[Item: Spec]:
    """The registered items of one `Spec` type. Lookup ignores case, and treats _ as -."""

    def __init__(self, spec_type: type[Item]) -> None:
        self.spec_type = spec_type
        self.noun = spec_type.__name__.lower()
        self._items: dict[str, Item] = {}
        self._digest_functions: dict[str, DigestFunction] = {}

    @property
    def items(self) -> list[Item]:
        return list(self._items.values())

    @property
    def groups(self) -> dict[str, list[Item]]:
        groups = {"all": self.items}
        for item in self.items:
            for group in item.groups:
                groups.setdefault(normalize_name(group), []).append(item)
        return groups

    def add(self, item: Item, digest_function: DigestFunction) -> None:
        if not isinstance(item, self.spec_type):
            raise TypeError(f"expected a hdsbench.{self.spec_type.__name__}, got {item!r}")
        if item.name in self:
            raise ValueError(f"the {self.noun} name {item.name!r} is already taken")
        for group in item.groups:
            if normalize_name(group) in self._items:
                raise ValueError(f"the group name {group!r} is already that of a {self.noun}")
        name = normalize_name(item.name)
        self._items[name], self._digest_functions[name] = item, digest_function

    def remove(self, name: str) -> None:
        del self._items[normalize_name(name)], self._digest_functions[normalize_name(name)]

    def get(self, name: str) -> Item:
        if not (item := self._find_item(name)):
            raise create_unknown_name_error(self.noun, name, self._list_names())
        return item

    def __contains__(self, name: object) -> bool:
        """Return whether an item or a group has this name."""
        return normalize_name(str(name)) in self._items | self.groups

    def select(self, names: Name | Iterable[Name | Item]) -> list[Item]:
        """Return the items for names and group names, in order and without duplicates.

        A string may hold several names, separated by commas. Items are returned unchanged.
        """
        groups = self.groups
        selected: dict[object, Item] = {}
        for name in self._split_all_names([names] if isinstance(names, str | PathLike) else names):
            if not isinstance(name, str):
                selected[id(name)] = name
            elif item := self._find_item(name):
                selected[self._get_identity(name, item)] = item
            elif normalize_name(name) in groups:
                selected |= {item.name: item for item in groups[normalize_name(name)]}
            else:
                raise create_unknown_name_error(self.noun, name, [*groups, *self._list_names()])
        if not selected:
            valid_names = ", ".join([*groups, *self._list_names()])
            raise UsageError(f"Name at least one {self.noun}. Valid: {valid_names}.")
        return list(selected.values())

    def find_named_items(self, names: Iterable[Name | Item]) -> list[Item]:
        """Return the items that `names` selects by their own name, and not through a group."""
        items = (
            self._find_item(name) if isinstance(name, str) else name
            for name in self._split_all_names(names)
        )
        return [item for item in items if item]

    def _split_all_names(self, names: Iterable[Name | Item]) -> Iterator[str | Item]:
        for name in names:
            if isinstance(name, str | PathLike):
                yield from filter(None, map(str.strip, self._split_names(fspath(name))))
            else:
                yield name

    def _split_names(self, text: str) -> list[str]:
        return text.split(",")

    def _get_identity(self, name: str, item: Item) -> str:
        return item.name

    def _find_item(self, name: str) -> Item | None:
        return self._items.get(normalize_name(name))

    def _list_names(self) -> list[str]:
        return list(self._items)

    def get_plugin_digest(self, item: Item) -> str | None:
        return self._digest_functions[normalize_name(item.name)]()


class ModelCatalog(Catalog[Model]):
    """Also resolves `pyg:CLASS` names, whose models are in neither `items` nor a group."""

    def __init__(self) -> None:
        super().__init__(Model)

    def __contains__(self, name: object) -> bool:
        return is_pyg_name(str(name)) or super().__contains__(name)

    def _find_item(self, name: str) -> Model | None:
        return get_pyg_model(name) if is_pyg_name(name) else super()._find_item(name)

    def _list_names(self) -> list[str]:
        return [*super()._list_names(), f"{PYG_PREFIX}CLASS"]


class DatasetCatalog(Catalog[Dataset]):
    """Also resolves `family:argument` names and paths. A name takes precedence over a path."""

    def __init__(self) -> None:
        super().__init__(Dataset)
        self.families: dict[str, DatasetFamily] = {}

    def add(self, item: Dataset | DatasetFamily, digest_function: DigestFunction) -> None:
        if not isinstance(item, DatasetFamily):
            super().add(item, digest_function)
        elif self.families.setdefault(normalize_name(item.name), item) is not item:
            raise ValueError(f"the dataset name {item.pattern!r} is already taken")

    def _split_names(self, text: str) -> list[str]:
        return [text] if _is_existing_path(text) else super()._split_names(text)

    def _get_identity(self, name: str, item: Dataset) -> str:
        # Two directories may have the same name.
        return str(Path(name).expanduser().resolve()) if self._is_path(name) else item.name

    def _find_item(self, name: str) -> Dataset | None:
        if self._is_path(name):
            return self.families[PATH_FAMILY].make(name)
        if match := self._match_family(name):
            family, argument = match
            return family.make(argument)
        return super()._find_item(name)

    def _match_family(self, name: str) -> tuple[DatasetFamily, str] | None:
        if normalize_name(name) not in self._items:
            for family_name, family in self.families.items():
                prefix = family_name + family.separator
                if normalize_name(name).startswith(prefix):
                    return family, name.strip()[len(prefix) :].strip()
        return None

    def _is_path(self, name: str) -> bool:
        is_name_or_path = name in self or self._match_family(name)
        looks_like_path = "/" in name or _is_existing_path(name)
        return not is_name_or_path and looks_like_path and PATH_FAMILY in self.families

    def _list_names(self) -> list[str]:
        return [*super()._list_names(), *(family.pattern for family in self.families.values())]


def _is_existing_path(text: str) -> bool:
    with suppress(OSError, RuntimeError):  # The path is too long, or ~user is unknown.
        return bool(text) and Path(text).expanduser().exists()
    return False
