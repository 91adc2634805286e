"""The test host's web app: each page is a query to PostgreSQL."""

import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg

from benchmarks.lab.network import HOST_ADDRESS, WEB_PORT

QUERY = """
    SELECT format('<li>%%s: %%s</li>', id, repeat(md5(id::text), 4)) FROM products
    WHERE shelf = %s ORDER BY id LIMIT %s
"""


class Database:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: psycopg.Connection[tuple[str]] | None = None

    def products(self, shelf: int, count: int) -> list[str]:
        with self._lock:
            if self._connection is None or self._connection.closed:
                self._connection = psycopg.connect("host=127.0.0.1 user=postgres", autocommit=True)
            return [row for (row,) in self._connection.execute(QUERY, (shelf, count))]


class Page(BaseHTTPRequestHandler):
    database = Database()

    def do_GET(self) -> None:
        shelf, count = map(int, self.path.strip("/").split("/"))
        try:
            body = "".join(self.database.products(shelf, count)).encode()
        except psycopg.OperationalError:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 256
    ThreadingHTTPServer((HOST_ADDRESS, WEB_PORT), Page).serve_forever()
