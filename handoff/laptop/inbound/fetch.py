"""The first step home: fence the session on the workstation, copy its work, and verify that in repos of its own.

Nothing here touches the user's checkouts.
"""

from __future__ import annotations

import shutil
from pathlib import Path

from handoff.core import messages
from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Fetched, Handoff
from handoff.core.session import SessionState
from handoff.core.text import some
from handoff.git.checkout import outline
from handoff.git.run import is_checkout, present
from handoff.git.snapshot import Repo
from handoff.laptop.handoffs import shipments
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.handoffs.step_context import StepContext
from handoff.link.client import Link
from handoff.shipment.folder import ShipmentFolder, without_packs
from handoff.shipment.unpacker import Unpacker, init_repo
from handoff.system import dirs
from handoff.transfer.copying import LocalFolder, RemoteFolder, copy
from handoff.transfer.destination import Destination
from handoff.transfer.source import dropped_question, wait_until_stopped


def fetch(context: StepContext, handoff: Handoff) -> None:
    """Bring the session's work into `returned/ID`, verified and on the disk."""
    context.agent.program.require()
    context.reporter.step(f"connecting to {handoff.workstation}")
    link = context.link()
    recover_sent(handoff, link, context.reporter)
    repos = own_repos(handoff)
    attempt = handoff.back.attempt
    claim = handoff.takeover.claim

    def pause(waited: float) -> SessionState | None:
        # A second `back --now` may come while we wait.
        return link.call(messages.Pause(handoff.id, attempt, context.handoff().back.interrupt, waited, claim))

    context.reporter.step(f"stopping the session on {handoff.workstation}")
    wait_until_stopped(pause, context.reporter.step)
    context.reporter.step("copying history and work")
    gathered = link.call(messages.Gather(handoff.id, attempt, known_commits(handoff, repos), claim))
    shipments.folder(handoff.id).given.record(gathered.given)
    copy_home(context, handoff, gathered, repos)
    record(context, handoff, gathered, [])


def copy_home(context: StepContext, handoff: Handoff, gathered: messages.Gathered, own: dict[str, Repo]) -> Unpacker:
    """Copy what the workstation has packed, and verify it on the disk. `own` are the laptop's repos, by place."""
    home = destination(handoff)
    remote = RemoteFolder(context.link(), handoff.id, _folder_name(handoff))
    copy(remote, LocalFolder(home.unpacker.shipments), gathered.files, context.reporter.bytes)
    context.reporter.step("verifying")
    shutil.rmtree(home.unpacker.root, ignore_errors=True)
    make_repos(home.unpacker, own)
    home.verify(1, with_history=True)
    home.flush()
    return home.unpacker


def record(context: StepContext, handoff: Handoff, gathered: messages.Gathered, warnings: list[Notice]) -> None:
    """Record the work as fetched, with what the user must know of it and these further warnings."""
    context.journal.record_fetched(handoff.id, _as_fetched(gathered), _warnings(handoff, gathered) + warnings)


def destination(handoff: Handoff) -> Destination:
    """Return where the work of the handoff's current attempt of `back` is verified."""
    arriving = shipments.folder(handoff.id, _folder_name(handoff))
    return destination_at(handoff, arriving, dirs.returned(handoff.id))


def _folder_name(handoff: Handoff) -> str:
    return messages.PULL if handoff.is_pull else messages.back_folder(handoff.back.attempt)


def destination_at(handoff: Handoff, arriving: ShipmentFolder, root: Path) -> Destination:
    """Return a destination for a shipment home. That leaves out the bytes which the laptop itself had sent."""
    return Destination(Unpacker(arriving, root, shipments.folder(handoff.id)), dirs.handoff(handoff.id))


def recover_sent(handoff: Handoff, link: Link, reporter: Reporter) -> None:
    """Fetch the workstation's copy of what was sent, if the laptop has lost its own. The work is compared with it."""
    sent = shipments.folder(handoff.id)
    if sent.has_contents(handoff.sent.shipment):
        return
    remote = RemoteFolder(link, handoff.id, messages.OUT)
    # The git objects are not needed: they come with the work.
    sizes = without_packs(remote.sizes())
    if f"{handoff.sent.shipment}.json" not in sizes:
        message = f"{handoff.workstation} no longer has the work of handoff {handoff.id}: `handoff gc` has freed it."
        raise Failure("nothing_to_bring", message, "Go on with the session here.")
    for number in sent.numbers():
        if not sent.is_whole(number):
            sent.drop(number)
    copy(remote, LocalFolder(sent), sizes, reporter.bytes)


def own_repos(handoff: Handoff) -> dict[str, Repo]:
    """Return the laptop's repos that were sent and are still there, by place."""
    homes = shipments.homes(handoff)
    folders = {place: homes.of(place) for place in shipments.last_sent(handoff).repos}
    return {place: Repo(folder) for place, folder in folders.items() if is_checkout(folder)}


def known_commits(handoff: Handoff, repos: dict[str, Repo]) -> dict[str, list[str]]:
    """Return, by place, the sent commits that the laptop's repo still has. Their history need not come back."""
    sent = shipments.last_sent(handoff)
    return {
        place: list(present(repo.root, outline(sent.repos[place]).tips + sent.older_tips(place)))
        for place, repo in repos.items()
    }


def make_repos(unpacker: Unpacker, own: dict[str, Repo]) -> None:
    """Make an empty repo for each checkout in the shipment, seeded with the objects of the laptop's `own` repo."""
    shipment = unpacker.shipments.shipment(1)
    for place, checkout in shipment.repos.items():
        seed = own[place].common if place in own else None
        if place not in shipment.plain:
            init_repo(unpacker.root, shipment.links.get(place, place), checkout["object_format"], seed)


def _as_fetched(gathered: messages.Gathered) -> Fetched:
    return Fetched(
        outputs=gathered.outputs,
        paths=gathered.paths,
        leftovers_command=gathered.packing if gathered.leftovers else [],
        companions=gathered.companions,
        current=gathered.current,
        question=gathered.question,
        summary=gathered.summary,
    )


def _warnings(handoff: Handoff, gathered: messages.Gathered) -> list[Notice]:
    warnings = [dropped_question(gathered.question)] if gathered.question else []
    if gathered.leftovers:
        names = some(gathered.leftovers, 10)
        message = f"The session made more than travels, which stays on {handoff.workstation}: {names}."
        warnings.append(Notice("files_stay", message, f"`handoff back {handoff.id} --leftovers` fetches it all."))
    for text in gathered.unsent:
        message = f"This prompt never reached the session: {text}"
        warnings.append(Notice("prompt_dropped", message, "Give it again once it is resumed."))
    return warnings
