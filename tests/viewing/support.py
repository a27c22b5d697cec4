"""Requests to a viewer."""

import html
import re
from http.client import HTTPConnection
from urllib.parse import urlencode


def ask(viewer, path, method="GET", headers=(), **parameters):
    connection = HTTPConnection("127.0.0.1", viewer.port)
    connection.request(method, f"/{path}?{urlencode(parameters)}", headers=dict(headers))
    response = connection.getresponse()
    return response.status, response.read()


def text(viewer, path, **parameters):
    return html.unescape(ask(viewer, path, **parameters)[1].decode())


def shown(viewer, **parameters):
    return re.findall(r'<span class="id">(.*)</span>', text(viewer, "grid", **parameters))
