"""Keeps one comment on a pull request up to date with the gate's summary."""

from __future__ import annotations

import http.client
import itertools
import json
import os
import posixpath
import re
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

MAX_SUMMARY_BYTES = 60_000
"""GitHub refuses a comment of more than 65,536 characters. The rest is for our own lines."""
_AUTHOR = "github-actions[bot]"
"""Whom GitHub shows as the author of all that a workflow's own token writes."""
_PAGE_SIZE = 100
"""The most comments that GitHub lists at once."""
_TIMEOUT_SECONDS = 30
_WITHOUT_SUMMARY = (
    "### zicato gate stopped: no verdict\n\n"
    "The gate was cancelled, or failed before it could write a summary. The job's log says why.\n"
)
_READ_ONLY_ADVICE = (
    " A pull request from a fork gets a read-only token. For any other, give the job the "
    "permission `pull-requests: write`."
)


def main(environment: Mapping[str, str]) -> None:
    """Write the comment. A failure is only a warning, since the check itself holds the verdict."""
    try:
        _publish(environment)
    except (OSError, ValueError, http.client.HTTPException) as error:
        is_refused = isinstance(error, urllib.error.HTTPError) and error.code in (403, 404)
        print(
            f"::warning::The gate's comment was not written: {' '.join(str(error).split())}."
            f"{_READ_ONLY_ADVICE if is_refused else ''} Any earlier comment is out of date. "
            "The verdict is in this job's summary."
        )


def _publish(environment: Mapping[str, str]) -> None:
    """Create the comment, or edit the one that this project's gate wrote before."""
    event = json.loads(Path(environment["GITHUB_EVENT_PATH"]).read_bytes())
    pull_request = event["pull_request"]
    repository = environment["GITHUB_REPOSITORY"]
    run = int(environment["GITHUB_RUN_ID"])
    # Each project of a monorepo has a comment of its own.
    project = quote(posixpath.normpath(environment["INPUT_WORKING_DIRECTORY"]))
    marker = f"<!-- zicato gate in {project}, run "
    summary_file = Path(environment["SUMMARY_FILE"])
    summary = summary_file.read_text("utf-8") if summary_file.is_file() else _WITHOUT_SUMMARY
    where = "" if project == "." else f"`{project}` at "
    link = f"{environment['GITHUB_SERVER_URL']}/{repository}/actions/runs/{run}"
    body = (
        f"{marker}{run} -->\n{shortened(summary)}\n"
        f"This is for {where}commit {pull_request['head']['sha']}. [Open the job]({link}).\n"
    )

    api = f"{environment['GITHUB_API_URL'].rstrip('/')}/repos/{repository}/issues"
    token = environment["GITHUB_TOKEN"]
    thread = f"{api}/{pull_request['number']}/comments"
    for comment in _comments(thread, token):
        written = re.match(rf"{re.escape(marker)}(\d+) -->", comment.get("body") or "")
        if written and (comment.get("user") or {}).get("login") == _AUTHOR:
            # The run for an earlier push may end last, and must not replace a newer verdict.
            if int(written[1]) <= run:
                _request("PATCH", f"{api}/comments/{comment['id']}", token, {"body": body})
            return
    _request("POST", thread, token, {"body": body})


def shortened(summary: str) -> str:
    """Return as many whole lines of the summary as fit into a comment."""
    if len(summary.encode()) <= MAX_SUMMARY_BYTES:
        return summary
    start = summary.encode()[:MAX_SUMMARY_BYTES].decode(errors="ignore").rpartition("\n")[0]
    start = start.partition("\n```")[0]  # a code block that was cut would swallow what follows
    return f"{start}\n\nThe rest does not fit into a comment. It is in the job's summary.\n"


def _comments(thread: str, token: str) -> Iterator[dict[str, Any]]:
    """Yield the comments of a pull request, the oldest first."""
    for page in itertools.count(1):
        comments = _request("GET", f"{thread}?per_page={_PAGE_SIZE}&page={page}", token)
        yield from comments
        if len(comments) < _PAGE_SIZE:
            return


def _request(method: str, url: str, token: str, data: object = None) -> Any:
    """Call GitHub's REST API, and return its answer."""
    headers = {
        "Accept": "application/vnd.github+json",
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "User-Agent": "pytest-zicato",
    }
    payload = None if data is None else json.dumps(data).encode()
    request = urllib.request.Request(url, payload, headers, method=method)
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as answer:
        return json.load(answer)


if __name__ == "__main__":
    main(os.environ)
