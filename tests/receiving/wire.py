"""Requests that an HTTP library would refuse to send."""

import json
import socket
from http.client import HTTPResponse


def begin_request(gateway, target, *headers, body=b"", length=None, method=b"POST"):
    connection = socket.create_connection(("127.0.0.1", gateway.role("ingest").port), timeout=30)
    declared = b"Content-Length: %d" % (len(body) if length is None else length)
    connection.sendall(b"\r\n".join([b"%b %b HTTP/1.1" % (method, target), b"Host: h", declared, *headers, b"", body]))
    return connection


def answer_to(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def path_of(pipeline):
    return b"/webhooks/" + pipeline["sourceToken"].encode()
