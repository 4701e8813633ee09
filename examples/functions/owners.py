"""A service for owners.yaml. Run it with `python3 owners.py [PORT]`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OWNERS = {"p1": "billing", "p2": "travel"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        calls = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["calls"]
        body = json.dumps({"replies": [OWNERS.get(payment) for (payment,) in calls]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8080
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
