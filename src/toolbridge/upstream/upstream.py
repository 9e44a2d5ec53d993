"""What the gateway knows of one model while it runs."""

import asyncio
from collections.abc import Sequence

from cachetools import LRUCache
from msgspec.structs import replace

from toolbridge.config.settings import Model, Secrets
from toolbridge.conversation.errors import ApiError
from toolbridge.protocols import ollama
from toolbridge.protocols.protocol import UpstreamProtocol
from toolbridge.protocols.registry import UPSTREAM_PROTOCOLS
from toolbridge.quirks import Overrides, merge
from toolbridge.secrets.mask import Masker
from toolbridge.translate.target import Target
from toolbridge.upstream.endpoint import Endpoint
from toolbridge.upstream.health import Health
from toolbridge.upstream.learned import Learned
from toolbridge.upstream.ollama import Ollama, looks_like_ollama
from toolbridge.upstream.slots import Slots
from toolbridge.upstream.targets import target_of


class Upstream:
    def __init__(self, model: Model, secrets: Secrets, slots: Slots | None) -> None:
        self.model = model
        self.endpoint = Endpoint(model, secrets)
        self.slots = slots
        self.health = Health(self.endpoint.keys)
        self.learned = Learned(model.name)
        self.protocol = UPSTREAM_PROTOCOLS[model.api] if model.api else None  # None until it is discovered
        self.ollama = Ollama(model) if looks_like_ollama(model) else None  # or once a reply shows it
        self.discovery: asyncio.Task[ApiError | None] | None = None
        self._secrets = secrets
        self._targets: LRUCache[str, Target] = LRUCache(16)
        self._default_targets: dict[str, Target] = {}  # with nothing learned; apart, since a dict is quicker
        self._masker = None
        if model.mask_secrets:
            own_keys = [secrets.owner_key, *secrets.variables.values()]
            self._masker = Masker(secrets.owner_key.encode(), model.secret_patterns, own_keys)

    def reconfigured(self, secrets: Secrets, slots: Slots | None) -> Upstream:
        """Return the same model with new secrets and slots, and with all that is known about it."""
        if vars(secrets) == vars(self._secrets):
            self.slots = slots
            return self
        new = Upstream(self.model, secrets, slots)
        new.protocol, new.learned, new.ollama = self.protocol, self.learned, self.ollama
        if new.endpoint.keys == self.endpoint.keys:
            new.health = self.health
        return new

    def speaking(self, protocol: UpstreamProtocol) -> Upstream:
        """Return a fresh copy that uses this protocol. What a trial learns on it does not affect the original."""
        copy = Upstream(self.model, self._secrets, self.slots)
        copy.protocol = protocol
        return copy

    def target(self, conversation: str = "", trial: Overrides | None = None, refused: Sequence[str] = ()) -> Target:
        """Return the target for a conversation. `trial` quirks and `refused` reasoning states are not saved."""
        assert self.protocol is not None
        quirks, states = self.learned.quirks_for(conversation), self.learned.refused_states
        if self.ollama and self.protocol is ollama.PROTOCOL:
            quirks = merge(self.ollama.quirks, quirks)
        if trial:
            quirks = merge(quirks, trial)
        targets = self._targets if quirks else self._default_targets
        if (target := targets.get(name := f"{self.protocol.name} {quirks or ''}")) is None:
            target = targets[name] = replace(target_of(self.model, self.protocol, quirks), masker=self._masker)
        return replace(target, refused_states=states.union(refused)) if states or refused else target
