"""Images and PDFs. They stay in the object store, and join a prompt only on its way out."""

import asyncio
from base64 import b64encode

from msgspec import Raw

from reveil.actors.agent.prompt import framing
from reveil.actors.agent.session import Session
from reveil.actors.agent.thinking.budget import affordable_prompt
from reveil.actors.agent.wake import Wake
from reveil.config.errors import InvalidInputError
from reveil.config.events import Attachment
from reveil.config.journal import Media
from reveil.config.seams import ObjectStore
from reveil.connectors.attachments import prepare

_PLACEHOLDER = "@media:"


async def attach(wake: Wake, attachment: Attachment) -> tuple[list[framing.Block], list[Media]]:
    """The blocks that show an attachment, or that say why it cannot be shown."""
    objects, name = wake.broker.objects, framing.data(attachment.name or "attachment")
    framed = framing.frame("data", name)
    data = await objects.get(wake.user, attachment.ref) if attachment.ref else attachment.data
    try:
        shown = await asyncio.to_thread(prepare, data or b"", affordable_prompt(wake))
    except InvalidInputError as error:
        return [framing.note(f"The file {framed} cannot be shown: {error}.")], []
    if shown.text is not None:
        text = await framing.bounded(wake, framing.data(shown.text))
        return [framing.text(f"<data file={name}>{text}</data>")], []
    encoded = b64encode(shown.data)
    ref = await objects.put(wake.user, encoded)
    source = {"type": "base64", "media_type": shown.media_type, "data": _PLACEHOLDER + ref}
    kind = "document" if shown.media_type == "application/pdf" else "image"
    blocks = [{"type": kind, "source": source}]
    if shown.data is not data:
        original = attachment.ref or await objects.put(wake.user, data or b"")
        blocks.append(framing.note(f"That is a preview of {framed}, stored as {original}."))
    return blocks, [Media(ref, shown.tokens, len(encoded))]


async def fill_in(session: Session, objects: ObjectStore, user: str) -> Raw | None:
    """The transcript with its attachments. None if one of them is no longer stored."""
    if not session.media:
        return session.messages()
    whole = bytes(session.messages())
    for media in session.media:
        if (encoded := await objects.get(user, media.ref)) is None:
            return None
        whole = whole.replace(f'"{_PLACEHOLDER}{media.ref}"'.encode(), b'"%s"' % encoded)
    return Raw(whole)
