"""Files in the forms and sizes that the Messages API takes. One that it refuses ends a run."""

from contextlib import suppress
from io import BytesIO
from math import inf
from typing import NamedTuple

from reveil.config.errors import InvalidInputError
from reveil.config.limits import MAX_ATTACHMENT_BYTES

_AS_THEY_ARE = {"PNG", "JPEG", "GIF", "WEBP"}
_READABLE = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_LONGEST_SIDE = 1568  # the API scales larger ones down itself
_MOST_IMAGE_BYTES = 1_000_000
_PIXELS_PER_TOKEN = 750
_MOST_PDF_BYTES = 15_000_000
_MOST_PAGES = 30
_TOKENS_PER_PAGE = 3_000


class Shown(NamedTuple):
    """A file for the prompt; or the `text` of a text file, or of a PDF with too many pages."""

    media_type: str
    data: bytes
    tokens: int
    text: str | None = None


def prepare(data: bytes, most_tokens: float = inf) -> Shown:
    """An image, a PDF or text in UTF-8, known by its content. A large image becomes a preview.

    A PDF whose pages would take more than `most_tokens` is shown as its text, if it has any.
    """
    if len(data) > MAX_ATTACHMENT_BYTES:
        raise InvalidInputError(f"it has more than {MAX_ATTACHMENT_BYTES} bytes")
    if not data:
        raise InvalidInputError("it is empty, or did not arrive")
    is_pdf = data.startswith(b"%PDF-")
    if not is_pdf and b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return Shown("text/plain", b"", 0, data.decode("utf-8-sig"))
    try:
        return _pdf(data, most_tokens) if is_pdf else _image(data)
    except Exception as error:  # each decoder has errors of its own for a damaged file
        raise InvalidInputError("it is not an image, a PDF or text that can be read") from error


def _image(data: bytes) -> Shown:
    from PIL import Image, ImageOps

    image = Image.open(BytesIO(data), formats=_READABLE)
    small = max(image.size) <= _LONGEST_SIDE and len(data) <= _MOST_IMAGE_BYTES
    if small and image.format in _AS_THEY_ARE:
        image.load()
        return Shown(Image.MIME[image.format], data, _tokens(image.size))
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    preview = BytesIO()
    flat.convert("RGB").save(preview, "JPEG", quality=80)
    return Shown("image/jpeg", preview.getvalue(), _tokens(flat.size))


def _pdf(data: bytes, most_tokens: float) -> Shown:
    from pypdf import PdfReader

    reader = PdfReader(BytesIO(data))
    pages = reader.pages
    whole = Shown("application/pdf", data, len(pages) * _TOKENS_PER_PAGE)
    taken = len(pages) <= _MOST_PAGES and len(data) <= _MOST_PDF_BYTES and not reader.is_encrypted
    if taken and whole.tokens <= most_tokens:
        return whole
    text = "\n\n".join(page.extract_text() for page in pages)
    if taken and not text.strip():
        return whole
    return Shown("text/plain", b"", 0, text.encode(errors="replace").decode())


def _tokens(size: tuple[int, int]) -> int:
    return size[0] * size[1] // _PIXELS_PER_TOKEN + 100
