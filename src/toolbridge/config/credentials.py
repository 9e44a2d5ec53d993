"""The values in a config that must never be shown or stored, though an upstream may repeat them in an error."""

import re

from yarl import URL

from toolbridge.config.settings import Config, Provider, Secrets

_NAMES_A_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|passw|signature|^sig$|^code$", re.IGNORECASE)


def credentials_of(provider: Provider, secrets: Secrets) -> list[str]:
    urls = [URL(url) for url in (provider.base_url, provider.proxy) if url]
    named = [*provider.headers.items(), *(pair for url in urls for pair in url.query.items())]
    # Without a scheme, such as Bearer.
    values = [value.rpartition(" ")[2] for name, value in named if _NAMES_A_CREDENTIAL.search(name)]
    return [*secrets.keys_of(provider), *values, *(url.password for url in urls if url.password)]


def credentials_in(config: Config) -> set[str]:
    providers, secrets = (*config.providers.values(), *config.models.values()), config.secrets
    return {secrets.owner_key, *(value for provider in providers for value in credentials_of(provider, secrets))}
