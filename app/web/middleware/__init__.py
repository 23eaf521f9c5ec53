"""ASGI middleware: security headers and CSRF, request logging, ETags and the body size limit."""
