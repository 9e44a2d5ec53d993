"""Translating a request: mask, repair, write."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.notes import Notes
from toolbridge.conversation.request import Request, ToolChoice
from toolbridge.jsontext import Json, encode
from toolbridge.repair.context import TranslationContext
from toolbridge.repair.fields import adjusted
from toolbridge.repair.history import closing_messages
from toolbridge.repair.images import with_newest_images
from toolbridge.repair.request import Repaired, repair
from toolbridge.secrets.mask import Masker
from toolbridge.translate.prefix_cache import CachedPrefix, run_step, translate_tools
from toolbridge.translate.prompted_tools import prompt_quirks, with_tools_in_prompt
from toolbridge.translate.target import Target
from toolbridge.translate.turns import TurnState, translate_turns, turn_settings

_NO_TURNS = TurnState()


class Prepared(Struct):
    """A request that is ready to send, with all that its reply will need."""

    path: str
    body: bytes
    fields: Json  # the body before it was encoded
    request: Request  # the client's, with its secrets masked
    repaired: Repaired
    target: Target
    context: TranslationContext
    secrets: dict[str, str]  # by placeholder

    @property
    def tools_delivered(self) -> int:
        """How many of the client's tools reached the model. One that the client's own choice ruled out counts too."""
        return 0 if "tools" in self.target.quirks.drop_fields else len(self.request.tools)


def prepare(request: Request, target: Target, notes: Notes, prefix: CachedPrefix | None = None) -> Prepared:
    """Translate the request for the target.

    `prefix` only saves time, so the request may have been edited since it was read.
    """
    if not request.messages:
        raise ApiError("invalid_request", "The request has no messages.")
    protocol, quirks = target.protocol, target.quirks
    if quirks.prompted_tools:
        quirks = prompt_quirks(quirks)
    native = request.protocol == protocol.name
    context = TranslationContext(
        protocol=protocol.name,
        issuer=target.issuer,
        quirks=quirks,
        native=native,
        native_features=native and quirks.native_features,
        session=request.session,
        refused_states=target.refused_states,
        notes=notes,
    )
    secrets: dict[str, str] = {}
    try:
        if target.masker:
            request, secrets = _mask(request, target.masker, notes, prefix)
        if request.compact and not context.native_features:
            request = replace(request, tool_choice=ToolChoice("none"), output_format=None)
        repaired, turns = _repair(request, target, context, prefix)
        fields = adjusted(protocol.write_request(repaired.request, turns, quirks, notes), quirks, notes)
        body = encode(fields)
    except RecursionError:
        raise ApiError("invalid_request", "The request is nested too deeply.") from None
    path = protocol.path(target.model, repaired.request.stream)
    return Prepared(path, body, fields, request, repaired, target, context, secrets)


def _mask(
    request: Request, masker: Masker, notes: Notes, prefix: CachedPrefix | None
) -> tuple[Request, dict[str, str]]:
    """Return the masked request, and the secret behind each placeholder in it."""
    # The other fields come first: the model may repeat a secret from them, and its reply returns in the history.
    request, state = masker.mask_fields(request, notes)
    runs, state = run_step("mask", masker.mask_messages, masker, request.messages, state, notes, prefix)
    return replace(request, messages=[*run for run in runs]) if state.secrets else request, state.secrets


def _repair(
    request: Request, target: Target, context: TranslationContext, prefix: CachedPrefix | None
) -> tuple[Repaired, list[Json]]:
    """Return the repaired request and its written turns."""
    tools = translate_tools(request, context, prefix)
    step, settings = partial(translate_turns, target, tools, context), prefix and turn_settings(target, tools, context)
    messages, limit = request.messages, context.quirks.max_images
    if limit is not None:
        messages = with_newest_images(messages, limit, context.notes)
    runs, state = run_step("translate", step, settings, messages, _NO_TURNS, context.notes, prefix)
    messages, turns = [*run.messages for run in runs], [*run.written for run in runs]
    if closing := closing_messages(messages, context):
        turns += target.protocol.write_turns(closing, context.native, context.quirks)
    context.states += state.reasoning_states
    sent = repair(request, target.model, messages + closing, tools, context)
    if context.quirks.prompted_tools:
        sent = with_tools_in_prompt(sent, context.quirks.tool_call_parser, context.notes)
    return Repaired(sent, tools.offered, state.call_ids), turns
