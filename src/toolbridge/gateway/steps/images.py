"""Letting a text-only model see: another model describes each image once, and the description takes its place."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.events import Reply
from toolbridge.conversation.notes import NoteCode
from toolbridge.conversation.parts import Media, Text, text_of
from toolbridge.conversation.request import Message, Request
from toolbridge.gateway.media import media_in, texts_for, with_texts
from toolbridge.gateway.responder import Context, Outcome, Responder
from toolbridge.jsontext import plain
from toolbridge.translate.reply_builder import ReplyBuilder

_PROMPT = (
    "Describe this image for a programmer who cannot see it. Copy out its text, code and error messages exactly, "
    "then give its layout, colours and anything that looks wrong. Reply with the description alone."
)
_UNREADABLE = "It could not be described."

type Ask = Callable[[Request, Context], Awaitable[Reply]]


def describe_images(
    request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder, ask: Ask
) -> Awaitable[Outcome]:
    model = context.upstream.model.vision_model
    if not model or model == context.upstream.model.name or context.is_internal:
        return inner(request, reply, context)
    return _with_descriptions(request, reply, context, inner, ask, model)


async def _with_descriptions(
    request: Request, reply: ReplyBuilder, context: Context, inner: Responder, ask: Ask, model: str
) -> Outcome:
    notes = context.notes
    if images := [media for media in media_in(request) if media.is_image]:
        texts = await texts_for(images, "image", model, partial(describe, model, context, ask), context)
        notes.repair(NoteCode.IMAGE_DESCRIBED, f"images were replaced by descriptions from {model}")
        if _UNREADABLE in texts:
            notes.loss(NoteCode.IMAGE_UNDESCRIBED, f"{model} could not describe an image, and the model was told so")
        request = with_texts(request, images, [f"[An image, as another model describes it: {text}]" for text in texts])
    return await inner(request, reply, context)


async def describe(model: str, context: Context, ask: Ask, image: Media) -> tuple[str, bool]:
    """Return a model's description of an image, and whether it is final. A failure must not stall the agent."""
    message = Message("user", [Text(_PROMPT), replace(image, extras=None, detail="")])
    try:
        async with context.gateway.image_slots:
            reply = await ask(Request(protocol="", model=model, messages=[message]), context)
    except ApiError as error:
        return _UNREADABLE, error.fault == "request"
    return plain(text_of(reply.parts, "")) or _UNREADABLE, True
