"""Checking the key's limits, and choosing the models that may answer."""

from collections.abc import Awaitable

from toolbridge import pricing
from toolbridge.config.routing import Resolution, resolve
from toolbridge.config.settings import Config, Model
from toolbridge.conversation.errors import ApiError
from toolbridge.conversation.events import Usage
from toolbridge.conversation.request import Request
from toolbridge.gateway.caller import Caller
from toolbridge.gateway.responder import Context, Outcome, Responder
from toolbridge.translate.reply_builder import ReplyBuilder


def admit(request: Request, reply: ReplyBuilder, context: Context, *, inner: Responder) -> Awaitable[Outcome]:
    gateway, caller, record = context.gateway, context.caller, context.record
    record.requested_model, record.stream, record.tools_offered = (
        request.model[:200],
        request.stream,
        len(request.tools),
    )
    context.request = request
    record.conversation = caller.conversation(request)
    request.session = request.session or record.conversation
    accounts = gateway.store.accounts
    if context.is_internal:  # the operator chose this model, so the key's list of models does not apply
        accounts.admit_internal(caller.key)
        resolution = Resolution([gateway.config.models[request.model]])
    elif gateway.is_stopping:  # the request came on a connection that was already open
        raise ApiError("overloaded", "The gateway is stopping.", retry_after=1)
    else:
        accounts.admit(caller.key)
        resolution = route(gateway.config, caller, request)
    record.route = resolution.route
    if caller.key.has_budget:
        return _within_budget(request, reply, context, inner, resolution.models)
    context.upstreams = list(map(gateway.upstream, resolution.models))
    return inner(request, reply, context)


async def _within_budget(
    request: Request, reply: ReplyBuilder, context: Context, inner: Responder, models: list[Model]
) -> Outcome:
    """Go on with only those models that the key's budget would limit."""
    gateway, key = context.gateway, context.caller.key
    billable = [model for model in models if key.can_be_billed(await _has_price(model))]
    if billable[:1] != models[:1]:
        raise gateway.store.accounts.unpriced_error(key, models[0].name)
    context.upstreams = list(map(gateway.upstream, billable))
    return await inner(request, reply, context)


async def _has_price(model: Model) -> bool:
    await pricing.load(model)
    return pricing.cost(Usage(), model) is not None


def route(config: Config, caller: Caller, request: Request) -> Resolution:
    """Return the models of the request's route that the key may use, and apply the effort that the name asks for."""
    key = caller.key
    try:
        resolution = resolve(config, request.model, caller.agent, caller.role)
    except ApiError as error:
        if error.kind != "not_found" or not key.models:
            raise
        resolution = Resolution([])  # its message would list models that this key may not know of
    if key.models and not (resolution.models and key.may_use(resolution.models[0].name)):
        usable = ", ".join(name for name in config.models if key.may_use(name)) or "none"
        message = f'The key "{key.name}" cannot use the model "{request.model}". Its models are: {usable}.'
        raise ApiError("permission" if resolution.models else "not_found", message, param="model")
    if key.models:
        resolution.models = [model for model in resolution.models if key.may_use(model.name)]
    if thinking := resolution.thinking:
        thinking.visible = request.thinking.visible if request.thinking else True
        request.thinking = thinking
    return resolution
