"""A stand-in for an org on loopback, which gives replies of the shapes that the REST API documents.

It doesn't evaluate SOQL: a test says which records the next queries give, and reads what was asked.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

BASE = "/services/data/v59.0/"
TOKEN, KEY, SECRET = "dummy-access-token", "dummy-consumer-key", "dummy-consumer-secret"
PAGE = 2


def field(name, kind="string", *, scale=0, choices=(), to=()):
    return {
        "name": name,
        "type": kind,
        "scale": scale,
        "custom": name.endswith("__c"),
        "filterable": kind != "textarea",
        "picklistValues": [{"value": choice, "label": choice, "active": choice != "Retired"} for choice in choices],
        "referenceTo": list(to),
        "relationshipName": name.removesuffix("Id") if to else None,
    }


def sobject(name, *fields, children=(), main=True):
    return {
        "name": name,
        "queryable": True,
        "layoutable": main,
        "searchable": main,
        "fields": [field("Id", "id"), field("Name"), *fields],
        "childRelationships": [{"relationshipName": f"{child}s", "childSObject": child} for child in children],
    }


def record(kind, **fields):
    return {"attributes": {"type": kind}, **fields}


def error(status, code, message):
    return status, [{"message": message, "errorCode": code}]


class Org:
    def __init__(self):
        self.objects = [
            sobject(
                "Account",
                field("Industry", "picklist", choices=["Energy", "Retail", "Retired"]),
                field("AnnualRevenue", "currency", scale=2),
                field("CreatedDate", "datetime"),
                field("OwnerId", "reference", to=["User"]),
                children=["Contact", "Task"],
            ),
            sobject("Contact", field("Birthdate", "date"), field("AccountId", "reference", to=["Account"])),
            sobject("Task", field("WhoId", "reference", to=["Contact", "User"])),
            sobject("User"),
            sobject("AccountShare", main=False),
        ]
        self.token = TOKEN
        self.records = []
        self.failures = []
        """Replies that the next queries get in place of records."""
        self.queries = []
        self.resources = []
        self.requests = []
        self._cursors = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.org = self
        self.url = f"salesforce://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def page(self, records, start=0):
        reply = {"totalSize": len(records), "done": start + PAGE >= len(records)}
        if not reply["done"]:
            self._cursors.append(records)
            reply["nextRecordsUrl"] = f"{BASE}query/01g{len(self._cursors) - 1}-{start + PAGE}"
        return reply | {"records": records[start : start + PAGE]}

    def answer(self, url, authorization, body):
        self.requests.append(url)
        if url == "/services/oauth2/token":
            if parse_qs(body) != {"grant_type": ["client_credentials"], "client_id": [KEY], "client_secret": [SECRET]}:
                return 400, {"error": "invalid_client", "error_description": "invalid client credentials"}
            return 200, {"access_token": self.token, "token_type": "Bearer"}
        if authorization != f"Bearer {self.token}":
            return error(401, "INVALID_SESSION_ID", "Session expired or invalid")
        if url != f"{BASE}composite":
            return self._get(url)
        replies = [(part["referenceId"], *self._get(part["url"])) for part in json.loads(body)["compositeRequest"]]
        assert len(replies) <= 25
        parts = [{"referenceId": name, "httpStatusCode": status, "body": reply} for name, status, reply in replies]
        return 200, {"compositeResponse": parts}

    def _get(self, url):
        address = urlsplit(url)
        match address.path.removeprefix(BASE).strip("/").split("/"):
            case ["sobjects"]:
                keys = ("name", "queryable", "layoutable", "searchable")
                return 200, {"sobjects": [{key: entry[key] for key in keys} for entry in self.objects]}
            case ["sobjects", name, "describe"]:
                return 200, next(entry for entry in self.objects if entry["name"] == name)
            case ["query" | "queryAll" as resource]:
                self.resources.append(resource)
                self.queries += parse_qs(address.query)["q"]
                return self.failures.pop(0) if self.failures else (200, self.page(self.records))
            case ["query", locator]:
                cursor, start = locator.removeprefix("01g").split("-")
                return 200, self.page(self._cursors[int(cursor)], int(start))
        return error(404, "NOT_FOUND", "The requested resource does not exist")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, reply = self.server.org.answer(self.path, self.headers.get("Authorization"), body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json;charset=UTF-8")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass
