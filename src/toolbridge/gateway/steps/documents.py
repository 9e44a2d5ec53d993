"""Giving the text of a PDF to a model that cannot read documents. Scanned pages go through the vision model.

This step is inside `adapt`, since that is where a server turns out to refuse documents.
"""

import asyncio
from collections.abc import Awaitable
from functools import partial

from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.parts import Media
from toolbridge.conversation.request import Request
from toolbridge.gateway.media import media_in, texts_for, with_texts
from toolbridge.gateway.responder import Context, Outcome, Responder
from toolbridge.gateway.steps.images import Ask, describe
from toolbridge.pdf import Page, UnreadablePdf, read_pdf
from toolbridge.translate.reply_builder import ReplyBuilder

_PDF = "application/pdf"
_UNREADABLE = "[A PDF was here, but it cannot be read: the file "


def extract_documents(
    request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder, ask: Ask
) -> Awaitable[Outcome]:
    quirks = context.target.quirks
    if quirks.documents and _PDF not in quirks.drop_media:
        return inner(request, reply, context)
    return _with_extracts(request, reply, context, inner, ask)


async def _with_extracts(
    request: Request, reply: ReplyBuilder, context: Context, inner: Responder, ask: Ask
) -> Outcome:
    if files := [media for media in media_in(request) if media.media_type == _PDF and media.data]:
        model = context.upstream.model.vision_model or ""
        texts = await texts_for(files, "pdf", model, partial(_text_of, model, context, ask), context)
        for text in texts:
            if text.startswith(_UNREADABLE):
                context.notes.loss(NoteCode.DOCUMENT_UNREADABLE, f"a PDF {text[len(_UNREADABLE) : -2]}")
            else:
                context.notes.repair(NoteCode.DOCUMENT_EXTRACTED, "a PDF was replaced by its text")
        named = [f"{file.filename}\n{text}".lstrip() for file, text in zip(files, texts, strict=True)]
        request = with_texts(request, files, named)
    return await inner(request, reply, context)


async def _text_of(vision_model: str, context: Context, ask: Ask, file: Media) -> tuple[str, bool]:
    try:
        async with context.gateway.pdf_slots:
            pdf = await read_pdf(file.data, with_images=bool(vision_model))
    except UnreadablePdf as problem:
        return f"{_UNREADABLE}{problem}.]", True
    pages = await asyncio.gather(*(_page_text(page, vision_model, context, ask) for page in pdf.pages))
    lines = [f"[Page {number} of {pdf.page_count} of a PDF]\n{text}" for number, (text, _) in enumerate(pages, 1)]
    if len(pages) < pdf.page_count:
        lines.append("[The rest of the PDF is left out, since it is too long.]")
    return "\n\n".join(lines) or "[A PDF with no pages was here.]", all(is_final for _, is_final in pages)


async def _page_text(page: Page, vision_model: str, context: Context, ask: Ask) -> tuple[str, bool]:
    if page.image:
        text, is_final = await describe(vision_model, context, ask, Media("image/jpeg", page.image))
        return f"[A scanned page, as another model reads it: {text}]", is_final
    notice = "[This page is a scan, which was not read.]\n" if page.is_scanned else ""
    return notice + page.text, True
