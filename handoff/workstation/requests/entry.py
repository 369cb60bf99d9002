"""What a login runs. The user's shell starts up while the endpoint's code loads."""

from __future__ import annotations

import gc
import os
import threading

from handoff.system import login


def main() -> None:
    # Loading code makes many objects and no garbage.
    gc.set_threshold(400_000)
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    # No child may read or write the link, or keep it open.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    answers: list[dict[str, str]] = []
    asking = threading.Thread(target=lambda: answers.append(login.interactive_environment()))
    asking.start()

    from handoff.workstation.requests.endpoint import Endpoint

    endpoint = Endpoint(requests, replies)
    threading.Thread(target=endpoint.beat, daemon=True).start()
    asking.join()
    login.adopt(answers[0])
    endpoint.serve()
