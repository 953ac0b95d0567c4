"""Posting each event as JSON."""

from __future__ import annotations

import http.client
import os
import time
import urllib.error
import urllib.request
from typing import Any

from rfprint import __version__
from rfprint.live.outputs.delivery import UrlTarget
from rfprint.support.errors import RfprintError
from rfprint.support.supervision import Refused

# These speak of the event. Any other failure speaks of the server, and would meet the next too.
_REFUSALS = (400, 406, 409, 413, 415, 422)
_LEAST_WAIT_S, _LONGEST_WAIT_S = 20.0, 600.0


class Webhook(UrlTarget):
    SECRET = "RFPRINT_WEBHOOK_TOKEN"

    def __init__(self, url: str) -> None:
        super().__init__("--webhook", url, ("https", "http"), self.SECRET)
        token = os.environ.get(self.SECRET, "").strip()
        if self.url.username or not (token.isascii() and token.isprintable()):
            raise RfprintError(f"a webhook takes no user's name, and a plain {self.SECRET} only")
        self._headers = {"Content-Type": "application/json", "User-Agent": f"rfprint/{__version__}"}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._took_s = 0.0

    def send(self, line: str) -> None:
        """It waits twice as long as last time, or a slow server would get one event for ever."""
        request = urllib.request.Request(self.url.geturl(), line.encode(), self._headers)
        began_s, wait_s = (
            time.monotonic(),
            min(max(2 * self._took_s, _LEAST_WAIT_S), _LONGEST_WAIT_S),
        )
        try:
            self._opener.open(request, timeout=wait_s).close()
        except urllib.error.HTTPError as error:
            error.close()
            failure = Refused if error.code in _REFUSALS else OSError
            raise failure(f"it answers {error.code}") from None
        except urllib.error.URLError as error:  # it was never reached, so it is not slow
            began_s = time.monotonic()
            raise OSError(str(getattr(error.reason, "strerror", None) or error.reason)) from None
        except http.client.HTTPException:
            raise OSError("it gives no HTTP answer") from None
        finally:
            self._took_s = time.monotonic() - began_s


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the post into a GET, and take the token elsewhere."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None
