"""How one provider is reached: its URL, headers, proxy and certificates, all worked out once."""

import ipaddress
import ssl
from contextlib import suppress
from functools import cached_property

from yarl import URL

from toolbridge.config.settings import Provider, Secrets
from toolbridge.conversation.errors import ApiError
from toolbridge.protocols.protocol import Protocol

UNREACHABLE = "upstream_unreachable"  # the code of an error that kept the request from being sent
_OPERATIONS = ("/chat/completions", "/responses", "/messages")


class Endpoint:
    def __init__(self, provider: Provider, secrets: Secrets) -> None:
        self.provider = provider
        self.keys = secrets.keys_of(provider) if provider.auth != "none" else []
        self._base = base_of(provider.base_url)
        self._variables = secrets.variables
        self._headers: dict[tuple[str, str | None], dict[str, str]] = {}
        self._urls: dict[str, tuple[URL, str]] = {}

    def url(self, path: str) -> tuple[URL, str]:
        """The URL of an operation, and the same as it may be shown."""
        if path not in self._urls:
            operation, _, query = path.partition("?")
            url = self._base.with_path(self._base.path.rstrip("/") + operation, keep_query=True).extend_query(query)
            self._urls[path] = url.with_user(None) if self.keys else url, without_credentials(url)
        return self._urls[path]

    def headers(self, protocol: Protocol, key: str | None) -> dict[str, str]:
        """Built from nothing, so that no header of a client's can slip through."""
        if (protocol.name, key) not in self._headers:
            self._headers[protocol.name, key] = self._headers_for(protocol, key)
        return self._headers[protocol.name, key]

    def _headers_for(self, protocol: Protocol, key: str | None) -> dict[str, str]:
        headers = dict(protocol.headers)
        if key:
            name = {"bearer": "authorization", "api-key": protocol.key_header}.get(self.provider.auth or "")
            if self.provider.auth == "api-key" and name == "authorization":
                name = "api-key"
            name = name or protocol.key_header
            headers[name] = f"Bearer {key}" if name == "authorization" else key
        return headers | {name.lower(): value for name, value in self.provider.headers.items()}

    @cached_property
    def proxy(self) -> URL | None:
        if not (proxy := _proxy(self.provider, self._base, self._variables)):
            return None
        with suppress(ValueError):  # its text may hold the password
            if (url := URL(proxy)).scheme in ("http", "https") and url.host:
                return url
        message = "The proxy in the environment is not an http:// or https:// URL. Set `proxy` for the provider."
        raise ApiError("server", message, code=UNREACHABLE)

    @cached_property
    def tls(self) -> ssl.SSLContext | bool:
        if not self.provider.ca_file:
            return True
        context = ssl.create_default_context()
        try:
            context.load_verify_locations(self.provider.ca_file)
        except OSError as error:
            message = f"The ca_file {self.provider.ca_file} cannot be used: {error}"
            raise ApiError("server", message, code=UNREACHABLE) from None
        return context


def base_of(base_url: str) -> URL:
    """People paste the URL of an operation too."""
    url = URL(base_url)
    operation = next((operation for operation in _OPERATIONS if url.path.endswith(operation)), "")
    return url.with_path(url.path.removesuffix(operation), keep_query=True)


def without_credentials(url: str | URL) -> str:
    return str(URL(url).with_user(None).with_query(None))


def is_loopback(host: str) -> bool:
    """Whether a connection to the host stays on this machine."""
    address = ip_address(host)
    return address.is_loopback or address.is_unspecified if address else f".{host}".endswith(".localhost")


def is_wildcard(host: str) -> bool:
    """Whether to listen on the host is to listen on every address."""
    address = ip_address(host)
    return address is not None and address.is_unspecified


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def _proxy(provider: Provider, url: URL, variables: dict[str, str]) -> str | None:
    def variable(name: str) -> str:
        return variables.get(name) or variables.get(name.upper()) or ""

    host = url.host or ""
    if is_loopback(host):
        return None
    if provider.proxy is not None:
        return provider.proxy or None
    if any(_exempts(entry, host, url.port) for entry in variable("no_proxy").lower().replace(",", " ").split()):
        return None
    proxy = variable(f"{url.scheme}_proxy") or variable("all_proxy")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def _exempts(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY covers the host. The standard library's check knows no address ranges."""
    entry = entry.removesuffix(f":{port}")
    if entry == "*" or f".{host}".endswith("." + entry.lstrip("*.")):
        return True
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
