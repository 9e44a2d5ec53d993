"""The upstream model that a request is translated for."""

from msgspec import Struct
from msgspec.structs import replace

from toolbridge.dialects.names import canonical
from toolbridge.protocols import chat
from toolbridge.protocols.protocol import UpstreamProtocol
from toolbridge.protocols.registry import UPSTREAM_PROTOCOLS
from toolbridge.quirks import Overrides, Quirks, combine
from toolbridge.quirks.presets import FAMILIES, KEEP_MARKERS, PRESETS, Preset
from toolbridge.secrets.mask import Masker


class Target(Struct, frozen=True):
    protocol: UpstreamProtocol
    model: str
    quirks: Quirks
    issuer: str  # names the upstream and model in the reasoning state that they issue
    refused_states: frozenset[str] = frozenset()
    masker: Masker | None = None
    recovery: bool = False  # whether the model may be asked again after a slip


def quirks_for(
    protocol: UpstreamProtocol,
    preset: str | None,
    parser: str,
    *,
    model: str = "",
    learned: Overrides | None = None,
    own: Overrides,
) -> Quirks:
    """Return a model's quirks, from all their layers. `own` holds the user's settings, which win."""
    if preset and preset not in PRESETS:
        raise ValueError(f"There is no preset {preset!r}. Choose one of {', '.join(PRESETS)}.")
    known, parser, is_chat = PRESETS[preset] if preset else Preset(), canonical(parser), protocol is chat.PROTOCOL
    layers = [protocol.quirks, known.quirks_for(model, is_chat=is_chat), {"tool_call_parser": parser}]
    if parser not in ("auto", "off"):
        # A server that needs a dialect named does not understand its own model's calls.
        layers += [{"freeform_history": False}, FAMILIES.get(parser, {}), KEEP_MARKERS if is_chat else {}]
    honoured = {name: value for name, value in own.items() if not _only_in_others(protocol, name)}
    quirks = combine(*layers, learned or {}, honoured)
    insisted = own.get("set_fields", {}).keys() - set(own.get("drop_fields", ()))
    return replace(quirks, drop_fields=tuple(path for path in quirks.drop_fields if path not in insisted))


def check_quirks(protocol: UpstreamProtocol, own: Overrides) -> None:
    """Raise a ValueError if one of the user's quirks asks for something that this protocol cannot do."""
    for name in sorted(own):
        if (others := _only_in_others(protocol, name)) and own[name] != getattr(Quirks(), name):
            raise ValueError(f"The quirk `{name}` has no effect in {protocol.name}, only in {' and '.join(others)}.")


def _only_in_others(protocol: UpstreamProtocol, quirk: str) -> list[str]:
    """Return the protocols that can honour a quirk, if this one cannot."""
    names = [other.name for other in UPSTREAM_PROTOCOLS.values() if quirk in other.own_quirks]
    return [] if protocol.name in names else names
