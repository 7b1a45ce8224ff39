"""From a file or a text to a manifest, and to the form in which one is stored."""

import re
from hashlib import blake2b
from pathlib import Path

import msgspec
from msgspec.structs import replace

from reveil.config.errors import InvalidInputError
from reveil.documents import parse_documents, read_text
from reveil.manifests.shapes import Manifest, content

MOST_BYTES = 400_000
"""It must fit in one NATS message, on its way to the workers."""

# YAML would silently drop the rest of "Post in #general" as a comment.
_CUT_PROSE = re.compile(
    r"""^[ -]*(instructions|task|description|triage): +[^\s"'|>#][^\n]*? #\w""", re.MULTILINE
)


def read_manifest(path: Path) -> Manifest:
    """A file's manifest, with the text of any `instructions_file` in it."""
    if path.suffix == ".py":
        fix = f"write one with `extends: {path.name}` and what differs, or deploy the file"
        raise InvalidInputError(f"{path} is code, and a stored version is a YAML manifest; {fix}")
    manifest = _only(read_text(path), str(path))
    if not manifest.instructions_file:
        return manifest
    place = manifest.places["instructions_file"]
    try:
        text = read_text(path.parent / manifest.instructions_file).replace("\r\n", "\n")
    except InvalidInputError as error:
        raise InvalidInputError(f"{place}: {error}") from None
    if not text.strip():
        raise InvalidInputError(f"{place}: {manifest.instructions_file} is empty")
    return replace(manifest, instructions=text, instructions_file=None)


def parse_manifest(text: str, name: str) -> Manifest:
    """The manifest in a text that was sent here, and so may name no file of this machine's."""
    manifest = _only(text.removeprefix("\ufeff"), name)
    if manifest.instructions_file:
        place = manifest.places["instructions_file"]
        raise InvalidInputError(f"{place}: no file came with this text; write out `instructions`")
    return manifest


def stored_form(manifest: Manifest) -> tuple[str, str]:
    """The manifest as JSON, and a digest that its layout and comments do not change."""
    stored = msgspec.json.encode(manifest)
    if len(stored) > MOST_BYTES:
        raise InvalidInputError(f"{manifest.place}: a manifest has at most {MOST_BYTES:,} bytes")
    return stored.decode(), blake2b(msgspec.json.encode(content(manifest))).hexdigest()[:24]


def from_stored(stored: str) -> Manifest:
    """The manifest that `stored_form` was given."""
    return msgspec.json.decode(stored, type=Manifest)


def _only(text: str, name: str) -> Manifest:
    if len(text) > MOST_BYTES:
        raise InvalidInputError(f"{name}: a manifest has at most {MOST_BYTES:,} bytes")
    if cut := _CUT_PROSE.search(text):
        line = text.count("\n", 0, cut.start()) + 1
        raise InvalidInputError(
            f"{name}:{line}: what follows # is a comment; put the text in quotes"
        )
    match parse_documents(text, name, Manifest):
        case [manifest]:
            return manifest
        case [_, second, *_]:
            raise InvalidInputError(f"{second.place}: a second agent; give each a file of its own")
    raise InvalidInputError(f"{name} is empty; a manifest has a name, a model and instructions")
