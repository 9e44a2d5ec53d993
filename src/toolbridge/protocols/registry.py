"""The protocols, by the names that the config uses, in the order in which an unknown server is tried."""

from toolbridge.protocols import chat, gemini, messages, responses
from toolbridge.protocols.protocol import Protocol

PROTOCOLS: dict[str, Protocol] = {
    protocol.name: protocol for protocol in (chat.PROTOCOL, responses.PROTOCOL, messages.PROTOCOL, gemini.PROTOCOL)
}
