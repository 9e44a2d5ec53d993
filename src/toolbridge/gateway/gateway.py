"""All that requests share: the current settings, the upstreams, the connections and the store."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path

from cachetools import TTLCache

from toolbridge.config.credentials import credentials_in
from toolbridge.config.settings import Config, Model
from toolbridge.conversation.errors import ApiError
from toolbridge.diagnosis.diagnose import Diagnoser
from toolbridge.gateway.backlog import Backlog
from toolbridge.gateway.conversations import Conversations
from toolbridge.gateway.idle import IdleTimer
from toolbridge.gateway.metrics import Metrics
from toolbridge.secrets.redact import Redactor
from toolbridge.store.records import RequestRecord
from toolbridge.store.store import Store
from toolbridge.translate.prefix_cache import PrefixCache
from toolbridge.upstream.client import Client
from toolbridge.upstream.slots import Slots
from toolbridge.upstream.upstream import Upstream

type Listener = Callable[[RequestRecord, Mapping[str, str]], None]  # gets each finished request and its headers
_IMAGES_AT_ONCE = 4
_PDFS_AT_ONCE = 2
_FAILED_RECOVERY_SECONDS = 120


class Gateway:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.client = Client()
        self.idle_timer = IdleTimer()
        self.store = Store(config)
        self.media_tasks: dict[tuple[str, str], asyncio.Task[str]] = {}  # texts being made for files, by key and file
        self.pdf_slots = asyncio.Semaphore(_PDFS_AT_ONCE)
        self.image_slots = asyncio.Semaphore(_IMAGES_AT_ONCE)
        self.prefix_cache = PrefixCache()
        # How often each request has lately failed by the model's slips, so that an agent's retries get fewer tries.
        self.failed_recoveries: TTLCache[object, int] = TTLCache(4096, _FAILED_RECOVERY_SECONDS)
        self.unrecorded = Backlog()  # finished requests that are about to be recorded
        self.conversations = Conversations()
        self.diagnoser = Diagnoser()
        self.metrics = Metrics()
        self.active: dict[str, RequestRecord] = {}  # the requests in flight, by id
        self.tasks: dict[str, asyncio.Task[object] | None] = {}  # and what runs each
        self.listeners: list[Listener] = []
        self.slots_folder: Path | None = None  # where gateways of this machine share their limits on concurrency
        self.log_name = "the gateway's log"  # where an internal error says that its traceback is
        self.is_stopping = False
        self.is_past_shutdown_deadline = False
        self._upstreams: dict[str, Upstream] = {}
        self._slots: dict[str, Slots] = {}
        self._credentials = credentials_in(config)
        self._redactor: Redactor | None = None

    def configure(self, config: Config) -> None:
        """Take new settings. Requests in flight keep the old ones, and an unchanged model keeps what was learned."""
        self.config, self._redactor = config, None
        self._credentials |= credentials_in(config)  # an error in flight may still quote an old key
        self.store.configure(config)
        slots = {name: self._slots_of(model) for name, model in config.models.items()}  # which also resizes them
        for name, upstream in list(self._upstreams.items()):
            if config.models.get(name) == upstream.model:
                self._upstreams[name] = upstream.reconfigured(config.secrets, slots[name])
            else:
                del self._upstreams[name]

    def end_requests(self) -> None:
        """End each request that is still in flight with an error."""
        self.is_past_shutdown_deadline = True
        for task in filter(None, self.tasks.values()):
            task.cancel()

    async def close(self) -> None:
        await self.client.close()
        await self.store.close()

    def upstream(self, model: Model) -> Upstream:
        if model.name not in self._upstreams:
            self._upstreams[model.name] = Upstream(model, self.config.secrets, self._slots_of(model))
        return self._upstreams[model.name]

    def without_secrets(self, error: ApiError) -> ApiError:
        """Return the error with every credential removed. Upstreams repeat the key that they refuse."""
        error.code, error.param = error.code and self.redact(error.code), error.param and self.redact(error.param)
        return error.reworded(self.redact(error.message))

    def redact(self, text: str) -> str:
        if self._redactor is None:
            self._redactor = Redactor(self._credentials)
        return self._redactor.text(text)

    def _slots_of(self, model: Model) -> Slots | None:
        """Return the model's concurrency slots: its provider's, unless the model sets a limit of its own."""
        if model.max_concurrency is None:
            return None
        provider = self.config.providers.get(model.provider)
        shares = provider is not None and provider.max_concurrency == model.max_concurrency
        name = f"{model.provider} {model.base_url} {'' if shares else model.name}"
        slots = self._slots.setdefault(name, Slots(name, model.max_concurrency))
        slots.resize(model.max_concurrency)
        return slots
