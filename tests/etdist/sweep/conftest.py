import secrets

import pytest

from etdist.host.disk_cache import DiskCache
from etdist.sweep import journal


@pytest.fixture(autouse=True)
def empty_journal(monkeypatch):
    """So that no test is answered by an earlier one."""
    cache = DiskCache(secrets.token_hex())
    monkeypatch.setattr(journal, "_cache", lambda: cache)
