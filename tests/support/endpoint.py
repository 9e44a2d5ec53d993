"""A server as its clients meet it."""

import http.client
import json
from urllib.parse import quote, urlsplit

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


def plain(api, model, text="hi", **extra):
    """The least request in a protocol, for `post`."""
    if api == "gemini":
        return {"model": model, "contents": [{"role": "user", "parts": [{"text": text}]}]} | extra
    turns = {"input" if api == "responses" else "messages": [{"role": "user", "content": text}]}
    return {"model": model} | turns | ({"max_tokens": 100} if api == "messages" else {}) | extra


class Endpoint:
    def __init__(self, url, key):
        self.url, self.key = url, key

    def agent(self, api, model, key=None, **options):
        from tests.support.agents import AGENTS  # the SDKs take seconds to import

        return AGENTS[api](self.url, key or self.key, model, **options)

    def post(self, api, body, headers=None):
        """Post JSON or bytes to a protocol's endpoint, or to a path. Gemini's `model` and `stream` move to its URL."""
        if api != "gemini":
            return self.request("POST", PATHS.get(api, api), body, headers)
        model, verb = "gemini", "generateContent"
        if isinstance(body, dict):
            model = body.get("model", model)
            verb = "streamGenerateContent?alt=sse" if body.get("stream") else verb
            body = {name: value for name, value in body.items() if name not in ("model", "stream")}
        headers = {"authorization": None, "x-goog-api-key": self.key} | (headers or {})
        return self.request("POST", f"/v1beta/models/{quote(model)}:{verb}", body, headers)

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def request(self, method, path, body=None, headers=None):
        """An unread `http.client` response; `.connection.close()` hangs up. A header set to None is left out."""
        address = urlsplit(self.url)
        connection = http.client.HTTPConnection(address.netloc, timeout=20)
        usual = {"authorization": f"Bearer {self.key}", "content-type": "application/json"}
        if "/messages" in path:
            usual["anthropic-version"] = "2023-06-01"
        sent = {name: value for name, value in (usual | (headers or {})).items() if value}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, address.path + path, data, sent)
        response = connection.getresponse()
        response.connection = connection
        return response
