"""An OAuth server on loopback that rotates its tokens, and an OpenCode 2 that signs in to it."""

import json
import sqlite3
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

from integration.lab.support import write

_PLUGIN = """export default {
  id: "lab-oauth",
  setup: (ctx) => ctx.integration?.transform((editor) => editor.method.update({
    integrationID: "lab",
    method: { id: "lab", type: "oauth", label: "Lab" },
    authorize: async () => ({ mode: "auto", url: "URL", instructions: "", callback: new Promise(() => {}) }),
    refresh: async ({ refresh }) => {
      const response = await fetch("URL", { method: "POST", body: refresh })
      if (!response.ok) throw new Error("invalid_grant")
      return response.json()
    },
  })).then(() => undefined),
}"""


class OAuthServer:
    """Issues a new token for each refresh. As providers do, it ends the sign-in if a refresh token comes twice."""

    def __init__(self, due_after):
        self.number, self.revoked, self._due_after = 0, False, due_after
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_POST(self):
                given = self.rfile.read(int(self.headers["content-length"])).decode()
                issuer.revoked |= given != issuer.token()["refresh"]
                issuer.number += not issuer.revoked
                self.send_response(400 if issuer.revoked else 200)
                self.end_headers()
                self.wfile.write(json.dumps({} if issuer.revoked else issuer.token()).encode())

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def token(self):
        """Return the current credential, as OpenCode stores it."""
        # OpenCode renews one that has five minutes left.
        expires = int(time.time() + 300 + self._due_after) * 1000
        fields = {"access": f"access-{self.number}", "refresh": f"refresh-{self.number}", "expires": expires}
        return {"type": "oauth", "methodID": "lab"} | fields

    def sign_in(self, machine):
        """Sign the machine's OpenCode 2 in, with an access token that has since run out."""
        folder = machine.home / ".config/opencode"
        write(folder / "plugins/oauth.js", _PLUGIN.replace("URL", f"http://127.0.0.1:{self._server.server_port}"))
        settings = json.loads((folder / "opencode.json").read_text())
        del settings["provider"]["lab"]["options"]["apiKey"]
        write(folder / "opencode.json", json.dumps(settings))
        credential = {"integrationID": "lab", "value": self.token() | {"expires": 1000}}
        machine.run("opencode", "api", "--standalone", "post", "/api/credential", "-d", json.dumps(credential))
        # As after an upgrade from 1.x.
        with closing(sqlite3.connect(machine.home / ".local/share/opencode/opencode.db")) as db, db:
            db.execute("UPDATE credential SET active = NULL")

    def close(self):
        """Stop the server."""
        self._server.shutdown()
        self._server.server_close()
