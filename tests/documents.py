"""Images and PDFs to attach, and finding them again in a prompt."""

import base64
import io
import os

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, NameObject, read_object


def picture(side, kind="PNG"):
    data = io.BytesIO()
    Image.frombytes("RGB", (side, side), os.urandom(3 * side * side)).save(data, kind)
    return data.getvalue()


def pdf(pages, words=b""):
    writer, data = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        page = writer.add_blank_page(100, 100)
        if words:
            resources = b"<< /Font << /F << /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
            page[NameObject("/Resources")] = read_object(io.BytesIO(resources), None)
            content = DecodedStreamObject()
            content.set_data(b"BT /F 9 Tf (%s) Tj ET" % words)
            page.replace_contents(content)
    writer.write(data)
    return data.getvalue()


def sources(blocks):
    found = [block["source"] for block in blocks if "source" in block]
    return [(source["media_type"], base64.b64decode(source["data"])) for source in found]
