"""What is known beforehand about servers, vendors and model families."""

from urllib.parse import urlsplit

from msgspec import Struct, field

from toolbridge.quirks import Overrides


class Preset(Struct, frozen=True):
    quirks: Overrides = field(default_factory=dict)
    chat_quirks: Overrides = field(default_factory=dict)  # these hold for its Chat Completions endpoint alone
    api: str | None = None
    base_url: str | None = None
    key_env: str | None = None
    hosts: tuple[str, ...] = ()


_SELF_HOSTED: Overrides = {
    "freeform_tools": False,
    "freeform_history": False,
    "hosted_tools": False,
    "late_system": "as_user",
    "cache_marks": False,
}
# With no tool parser running, these servers delete the special tokens that many families mark their calls with.
KEEP_MARKERS: Overrides = {"set_fields": {"skip_special_tokens": False}}
_VENDOR: Overrides = {"native_features": True, "web_search": True, "empty_replies": True}

PRESETS: dict[str, Preset] = {
    "vllm": Preset(_SELF_HOSTED, KEEP_MARKERS | {"reasoning_field": "reasoning"}),
    "sglang": Preset(_SELF_HOSTED, KEEP_MARKERS),
    "llama.cpp": Preset(
        _SELF_HOSTED | {"result_images": False, "drop_keywords": ("pattern", "maxLength", "maxItems")},
        api="openai-chat",
    ),
    "ollama": Preset(
        _SELF_HOSTED,
        {"reasoning_field": "reasoning", "efforts": ("none", "low", "medium", "high")},
        api="openai-chat",
        base_url="http://127.0.0.1:11434/v1",
    ),
    "openai": Preset(
        _VENDOR | {"cache_key": True},
        {
            "max_tokens_field": "max_completion_tokens",
            "reasoning_history": "drop",
            "late_system": "keep",
            "max_id_length": 40,
            "max_stop_sequences": 4,
            "web_search": False,
            "drop_fields": ("top_k",),
        },
        api="openai-responses",
        base_url="https://api.openai.com/v1",
        key_env="OPENAI_API_KEY",
        hosts=("api.openai.com",),
    ),
    "codex-relay": Preset(
        {
            **_VENDOR,
            "stream_only": True,
            "needs_instructions": True,
            "set_fields": {"store": False},
            "drop_fields": ("max_output_tokens", "temperature", "top_p"),
        },
        api="openai-responses",
    ),
    "anthropic": Preset(
        _VENDOR | {"late_system": "same_protocol"},
        api="anthropic-messages",
        base_url="https://api.anthropic.com/v1",
        key_env="ANTHROPIC_API_KEY",
        hosts=("api.anthropic.com",),
    ),
    "gemini": Preset(
        {"web_search": True},
        {"web_search": False},
        api="gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta",
        key_env="GEMINI_API_KEY",
        hosts=("generativelanguage.googleapis.com",),
    ),
    "deepseek": Preset(
        {
            "freeform_tools": False,
            "freeform_history": False,
            "forced_choice": "never",
            "json_schema": False,
            "inline_refs": True,
            "plain_unions": True,
        },
        {"reasoning_history": "required", "thinking_switch": True, "efforts": ("none", "low", "high", "max")},
        api="openai-chat",
        base_url="https://api.deepseek.com/v1",
        key_env="DEEPSEEK_API_KEY",
        hosts=("api.deepseek.com",),
    ),
    "kimi": Preset(
        {"inline_refs": True, "plain_unions": True},
        {"reasoning_history": "required", "thinking_switch": True},
        api="openai-chat",
        base_url="https://api.moonshot.ai/v1",
        key_env="MOONSHOT_API_KEY",
        hosts=("api.moonshot.ai", "api.moonshot.cn", "api.kimi.com"),
    ),
    "zai": Preset(
        {},
        {"set_fields": {"tool_stream": True}, "thinking_switch": True},
        api="openai-chat",
        base_url="https://api.z.ai/api/paas/v4",
        key_env="ZAI_API_KEY",
        hosts=("api.z.ai", "open.bigmodel.cn"),
    ),
    "openrouter": Preset(
        {},
        {"reasoning_field": "reasoning"},
        api="openai-chat",
        base_url="https://openrouter.ai/api/v1",
        key_env="OPENROUTER_API_KEY",
        hosts=("openrouter.ai",),
    ),
    "mistral": Preset(
        {
            "call_ids": "mistral",
            "alternate_roles": True,
            "prefill": False,
            "reasoning_history": "drop",
            "drop_fields": ("stream_options", "store", "user", "seed", "top_k"),
        },
        api="openai-chat",
        base_url="https://api.mistral.ai/v1",
        key_env="MISTRAL_API_KEY",
        hosts=("api.mistral.ai",),
    ),
}

# What a family's chat template needs of the history, by the name of its dialect.
FAMILIES: dict[str, Overrides] = {
    "kimi": {"call_ids": "kimi"},
    "mistral": {"call_ids": "mistral"},
    "harmony": {"one_call_per_turn": True},
    "llama": {"one_call_per_turn": True},
}


def preset_of_host(base_url: str) -> str | None:
    host = urlsplit(base_url).hostname
    return next((name for name, preset in PRESETS.items() if host in preset.hosts), None)
