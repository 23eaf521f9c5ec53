"""Transactional outbox: an email is stored with the change that causes it, and sent later by a worker."""
