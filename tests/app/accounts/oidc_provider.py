"""A minimal OpenID Connect provider on a loopback port, which checks the client secret, redirect URI and PKCE."""

import hashlib
import json
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT_ID, CLIENT_SECRET = "fieldcast", "a-client-secret"
SIGNING_KEY = RSAKey.generate_key(2048, {"kid": "1"})


class OidcProvider(ThreadingHTTPServer):
    """Issues authorization codes and the ID tokens that they are exchanged for."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), OidcRequestHandler)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.grants = {}

    def authorize(self, authorization_url, claims, key=SIGNING_KEY, userinfo=None):
        """Simulate a user signing in at the provider, and return the callback URL."""
        parameters, code = dict(parse_qsl(urlsplit(authorization_url).query)), uuid4().hex
        assert authorization_url.startswith(f"{self.issuer}/authorize?")
        assert (parameters["response_type"], parameters["scope"], parameters["code_challenge_method"]) == (
            "code",
            "openid email",
            "S256",
        )
        default_claims = {"iss": self.issuer, "aud": parameters["client_id"], "nonce": parameters["nonce"]}
        default_claims |= {"iat": int(time.time()), "exp": int(time.time()) + 60}
        self.grants[code] = parameters, jwt.encode({"alg": "RS256", "kid": "1"}, default_claims | claims, key)
        self.userinfo = userinfo
        return f"{parameters['redirect_uri']}?{urlencode({'code': code, 'state': parameters['state']})}"


class OidcRequestHandler(BaseHTTPRequestHandler):
    """Serves the discovery document and the JWKS, userinfo and token endpoints."""

    def do_GET(self):
        issuer = self.server.issuer
        if self.path == "/keys":
            return self.send_json({"keys": [SIGNING_KEY.as_dict(private=False)]})
        if self.path == "/userinfo":
            return self.send_json(self.server.userinfo)
        endpoints = {
            "authorization_endpoint": "authorize",
            "token_endpoint": "token",
            "userinfo_endpoint": "userinfo",
            "jwks_uri": "keys",
        }
        endpoint_urls = {name: f"{issuer}/{path}" for name, path in endpoints.items()}
        return self.send_json(endpoint_urls | {"issuer": issuer, "id_token_signing_alg_values_supported": ["RS256"]})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        parameters, id_token = self.server.grants.pop(form["code"], ({}, None))
        challenge = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        credentials = "Basic " + b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        actual = (challenge, form["redirect_uri"], self.headers["Authorization"])
        if actual != (parameters.get("code_challenge"), parameters.get("redirect_uri"), credentials):
            return self.send_json({"error": "invalid_grant"}, 400)
        return self.send_json({"access_token": "opaque", "token_type": "Bearer", "id_token": id_token})

    def send_json(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
