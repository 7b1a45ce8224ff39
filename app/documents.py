"""YAML read into types, with the file, the line and the cause of each mistake.

The type decides what a word means, so an unquoted 08:00 or "no" is text where text is wanted.
"""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec
import yaml
from msgspec import inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from reveil.config.errors import ConfigError, InvalidInputError

T = TypeVar("T")

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?(e[-+]\d\d?)?")
_CURLY = re.compile("\u201c[^\u201c\u201d]*\u201d|\u2018[^\u2018]*\u2019")
_MOST_NODES = 500_000
_ANY = inspect.AnyType()


class WrongValueError(InvalidInputError):
    """A struct refuses the value of one key."""

    def __init__(self, key: str, cause: object) -> None:
        super().__init__(f"{key}: {cause}")
        self.key = key


@contextmanager
def checking(key: str) -> Iterator[None]:
    """In `__post_init__`: a refusal is reported at this key, and not where its struct begins."""
    try:
        yield
    except (InvalidInputError, msgspec.ValidationError) as error:
        raise WrongValueError(key, error) from None


def read_documents(path: Path, shape: type[T]) -> list[T]:
    """Each document of a file."""
    return parse_documents(read_text(path), path, shape)


def parse_documents(text: str, path: Path | str, shape: type[T]) -> list[T]:
    """A struct's field `place` is set to where it begins, and `places` to where each key does."""
    reader, wanted = _Reader(path), inspect.type_info(shape)
    try:
        nodes = yaml.compose_all(text, yaml.SafeLoader)
        return [reader.read(node, wanted) for node in nodes if not _is_null(node)]
    except yaml.MarkedYAMLError as error:
        mark, cause = error.problem_mark, error.problem or ""
        place = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else path
        hint = "use spaces, not tabs" if "'\\t'" in cause else "check the indentation and quotes"
        hint = (
            "remove the lines of backticks around it" if "```" in text and "'`'" in cause else hint
        )
        if mark and "\xa0" in "".join(text.splitlines()[max(0, mark.line - 1) : mark.line + 1]):
            hint = "replace the no-break space on this line or the one before"
        raise InvalidInputError(f"{place}: {cause}; {hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InvalidInputError(f"{path}:{line}: a control character; remove it") from None
    except RecursionError:
        raise InvalidInputError(f"{path}: it nests too deeply, or contains itself") from None


def read_text(path: Path) -> str:
    """A file that a person has saved."""
    try:
        data = path.read_bytes()
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"{path}:{line}: this is not UTF-8; save it as that") from None


def _is_null(node: Node) -> bool:
    return node.tag.endswith(":null")


class _Reader:
    def __init__(self, path: Path | str) -> None:
        self._path = path
        self._nodes = 0

    def read(self, node: Node, wanted: inspect.Type) -> Any:
        self._nodes += 1 + len(node.value) // 100  # a long text counts as several values
        if self._nodes > _MOST_NODES:  # aliases of aliases can stand for billions
            self._refuse(node, f"the file holds over {_MOST_NODES:,} values; split it")
        if not node.tag.startswith("tag:yaml.org,2002:") or ":python/" in node.tag:
            self._refuse(node, f"the tag {node.tag} means nothing here; put the text in quotes")
        # They would be part of the text, so a check that forbids it could never fail.
        if isinstance(node, ScalarNode) and not node.style and _CURLY.fullmatch(node.value):
            self._refuse(
                node, "curly quotes do not quote; use straight ones in their place, or around"
            )
        match wanted:
            case inspect.UnionType(types=types):
                return self.read(node, types[0])
            case inspect.StructType():
                return self._struct(node, wanted)
            case inspect.DictType(value_type=inner):
                return {key.value: self.read(value, inner) for key, value in self._pairs(node)}
            case inspect.VarTupleType(item_type=inner):
                items = node.value if isinstance(node, SequenceNode) else [node]
                return () if _is_null(node) else tuple(self.read(item, inner) for item in items)
            case inspect.AnyType():
                return self._data(node)
        return self._scalar(node, wanted)

    def _struct(self, node: Node, wanted: inspect.StructType) -> Any:
        fields = {field.encode_name: field for field in wanted.fields}
        values: dict[str, Any] = {"place": self._place(node)} if fields.pop("place", None) else {}
        if fields.pop("places", None):
            values["places"] = {key.value: self._place(key) for key, _ in self._pairs(node)}
        for key, value in self._pairs(node):
            if key.value not in fields:
                close = difflib.get_close_matches(key.value, fields, 1)
                hint = f'did you mean "{close[0]}"?' if close else f"use {', '.join(fields)}"
                self._refuse(key, f"there is no key {key.value!r} here; {hint}")
            values[fields[key.value].name] = self.read(value, fields[key.value].type)
        for name, field in fields.items():
            if field.required and field.name not in values:
                self._refuse(node, f'"{name}" is missing')
        try:
            return wanted.cls(**values)
        except WrongValueError as error:
            self._refuse(next(k for k, _ in self._pairs(node) if k.value == error.key), str(error))
        except (InvalidInputError, ConfigError) as error:
            self._refuse(node, str(error))

    def _pairs(self, node: Node) -> list[tuple[Node, Node]]:
        if _is_null(node):
            return []
        if not isinstance(node, MappingNode):
            self._refuse(node, "expected keys with values, as in `key: value`")
        pairs: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self._refuse(key, "a key must be text; put braces and brackets in quotes")
            if key.tag.endswith(":merge"):
                for other in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = {pair[0].value: pair for pair in self._pairs(other)} | merged
            elif key.value in pairs:
                line = pairs[key.value][0].start_mark.line + 1
                self._refuse(key, f"{key.value!r} is on line {line} already; keep one of them")
            else:
                pairs[key.value] = key, value
        return [*(merged | pairs).values()]

    def _data(self, node: Node) -> Any:
        """Free data holds what JSON can: dates, times, "yes" and 007 stay text."""
        if isinstance(node, MappingNode):
            return self.read(node, inspect.DictType(_ANY, _ANY))
        if isinstance(node, SequenceNode):
            return [self.read(item, _ANY) for item in node.value]
        if _is_null(node):
            return None
        word = node.value.lower()
        if not node.tag.endswith(":str") and (word in ("true", "false") or _NUMBER.fullmatch(word)):
            return msgspec.json.decode(word)
        return node.value

    def _scalar(self, node: Node, wanted: inspect.Type) -> Any:
        if not isinstance(node, ScalarNode):
            self._refuse(node, "expected one value; put text with a colon or brackets in quotes")
        word = node.value
        match wanted:
            case inspect.StrType():
                return word
            case inspect.BoolType():
                if word.lower() in _FLAGS:
                    return _FLAGS[word.lower()]
                expected = "true or false"
            case inspect.LiteralType(values=values):
                for value in values:
                    if str(value).casefold() == word.casefold():
                        return value
                expected = f"one of {', '.join(map(str, values))}"
            case _:
                whole = isinstance(wanted, inspect.IntType)
                with suppress(ValueError):
                    if (number := int(word) if whole else float(word)) >= 0:
                        return number
                expected = f"a {'whole ' * whole}number of 0 or more"
        return self._refuse(node, f"expected {expected}, not {word[:80]!r}")

    def _place(self, node: Node) -> str:
        return f"{self._path}:{node.start_mark.line + 1}:{node.start_mark.column + 1}"

    def _refuse(self, node: Node, cause: str) -> NoReturn:
        raise InvalidInputError(f"{self._place(node)}: {cause}") from None
