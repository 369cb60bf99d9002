"""The steps home: fetch and verify, release, apply."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from pathlib import Path

from handoff.cargo.crate import Crate
from handoff.cargo.landing import Landing
from handoff.cargo.unpacker import Unpacker, plant
from handoff.core import messages
from handoff.core.errors import Failure, Notice, explain
from handoff.core.records import Handoff, Homecoming
from handoff.core.text import some
from handoff.flow import briefing, transfer
from handoff.flow.errand import Errand
from handoff.flow.send import waiting_for
from handoff.git.checkout import changes, outline
from handoff.git.hashing import Changed
from handoff.git.run import git, present, top_level
from handoff.git.snapshot import Repo
from handoff.store import board
from handoff.system import dirs, files


def staging(id: str) -> Path:
    """Where the work is verified. If it cannot be applied in place, it stays here."""
    return dirs.data().resolve() / "returned" / id


class Returner:
    def __init__(self, errand: Errand) -> None:
        self._errand, self._id, self._reporter = errand, errand.id, errand.reporter
        self._out = Crate(errand.folder / "out")

    def _staged(self, handoff: Handoff) -> Unpacker:
        return Unpacker(Crate(self._errand.folder / f"back-{handoff.attempt}"), staging(self._id), also_from=self._out)

    def _own_repos(self, handoff: Handoff) -> dict[str, Repo]:
        found = {}
        for place in self._out.shipment(handoff.shipment).repos:
            for tree in handoff.visit.worktrees:
                folder = Path(tree.source + place.removeprefix(tree.place))
                if f"{place}/".startswith(f"{tree.place}/") and folder.is_dir() and top_level(folder) == folder:
                    found[place] = Repo(folder)
        return found

    def fetch(self, handoff: Handoff) -> None:
        errand, id, started = self._errand, self._id, time.monotonic()
        errand.agent.require_program()
        if handoff.shipment not in self._out.numbers():
            raise Failure(
                "nothing_to_bring",
                "`handoff gc` has found nothing new there, and freed it.",
                "Go on with the session here.",
            )
        self._reporter.step(f"connecting to {handoff.workstation}")
        link = errand.link()
        self._reporter.step(f"stopping the session on {handoff.workstation}")
        while pulse := link.call(
            messages.Pause(id, handoff.attempt, errand.handoff().interrupt, time.monotonic() - started)
        ):
            self._reporter.step(waiting_for(pulse))
        self._reporter.step("copying history and work")
        sent, own = self._out.shipment(handoff.shipment), self._own_repos(handoff)
        have = {place: list(present(repo.root, outline(sent.repos[place]).tips)) for place, repo in own.items()}
        gathered, staged = link.call(messages.Gather(id, handoff.attempt, have)), self._staged(handoff)
        transfer.download(link, id, handoff.attempt, staged.crate, gathered.files, self._reporter)
        self._reporter.step("verifying")
        shutil.rmtree(staged.root, ignore_errors=True)
        for place, short in staged.crate.shipment(1).repos.items():
            plant(staged.root, place, short["object_format"], own[place].common if place in own else None)
        staged.unpack(1)
        staged.history(1, errand.folder / "history")
        for folder in (staged.root, errand.folder):
            files.flush(folder)
        ahead = gathered.time - time.time()
        with errand.journal.edit(id) as record:
            record.far_outputs = gathered.outputs
            record.warnings = [_clock_warning(ahead)] if ahead > 10 and handoff.visit.profile.newest else []
            if gathered.companions:
                message = f"Other sessions were begun in the pane: {some(gathered.companions)}. Their edits came home."
                hint = f"Their history stays on {handoff.workstation}."
                record.warnings.append(Notice("sessions_stay", message, hint))

    def release(self, handoff: Handoff) -> None:
        self._reporter.step(f"ending the agent on {handoff.workstation}")
        self._errand.link().call(messages.Revoke(self._id))

    def apply(self, handoff: Handoff) -> None:
        self._reporter.step("applying the work here")
        # Two sessions may be coming back to one checkout.
        with files.locked(dirs.state() / "landing.lock"):
            home = handoff.homecoming or self._land(handoff)
        agent, old = self._errand.agent, handoff.visit.session
        if not home.resume:
            self._restore_history(handoff, home)
        if not home.forked:
            board.lift(agent.name, old, self._id)
        elif not handoff.rescued:
            board.fence(
                agent.name,
                old,
                board.SUPERSEDED,
                f"This is the history from before the handoff. Go on with: {home.resume}",
            )

    def _restore_history(self, handoff: Handoff, home: Homecoming) -> None:
        agent, old = self._errand.agent, handoff.visit.session
        self._reporter.step("restoring the history")
        before = self._errand.folder / f"history-before-{handoff.attempt}"
        if not home.forked and not before.exists() and agent.find(old):
            shutil.rmtree(before.with_suffix(".draft"), ignore_errors=True)
            agent.export(old, dirs.private(before.with_suffix(".draft")))
            before.with_suffix(".draft").rename(before)
        try:
            home.session = agent.receive(self._errand.folder / "history", old, Path(home.cwd), home.forked)
        except Failure:
            # So that `cancel --force` frees a session that is whole.
            if before.exists():
                agent.receive(before, old, Path(handoff.source_cwd))
            raise
        home.resume = f"cd {shlex.quote(home.cwd)} && {shlex.join(agent.resume_command(home.session))}"
        self._brief(handoff, home)
        files.flush(Path.home())
        files.flush(Path(home.cwd))
        with self._errand.journal.edit(self._id) as record:
            record.homecoming = home

    def _land(self, handoff: Handoff) -> Homecoming:
        visit, agent = handoff.visit, self._errand.agent
        homes = {tree.place: Path(tree.source) for tree in visit.worktrees}
        for _ in range(5):
            landing = Landing(self._id, self._staged(handoff), 1, self._out.shipment(handoff.shipment), homes)
            try:
                landing.plan()
                changed = not landing.overlaps and landing.land()
            except Changed:
                continue
            except (Failure, OSError) as error:
                # The verified copy is whole whatever happened here, so the session can always go on in that.
                landing.overlaps.append(explain(error, "this laptop").message.rstrip("."))
            break
        else:
            landing.overlaps.append("files here keep changing")
        # Turns that the laptop took meanwhile exist nowhere else, so the returning history may not replace them.
        grown = agent.news(visit.session, handoff.mark).answered
        in_use = agent.must_fork(visit.session, self._errand.folder / "history") or (
            handoff.rescued and agent.pulse(visit.session).live
        )
        home = Homecoming(visit.session, handoff.source_cwd, forked=grown or in_use, overlaps=landing.overlaps)
        if landing.overlaps:
            home.cwd = os.path.normpath(staging(self._id) / visit.cwd_place)
            home.advice = self._how_to_merge(handoff, landing)
        else:
            home.advice = landing.remarks
            if changed:
                home.advice.append(f"What was here before is kept as refs/handoff/{self._id}/before.")
        if handoff.rescued and not home.forked:
            board.fence(visit.agent, visit.session, self._id, f"`handoff back {self._id}` is restoring this session.")
        Path(home.cwd).mkdir(parents=True, exist_ok=True)
        with self._errand.journal.edit(self._id) as record:
            record.homecoming = home
        return home

    def _how_to_merge(self, handoff: Handoff, landing: Landing) -> list[str]:
        state = f"partly updated (refs/handoff/{self._id}/before has it as it was)" if landing.began else "untouched"
        advice = [
            f"Your checkout is {state}, because {some(landing.overlaps, 3)}.",
            "To merge, commit your own work, then:",
        ]
        sent, back = self._out.shipment(handoff.shipment), self._staged(handoff).crate.shipment(1)
        for place in reversed([place for place, digest in back.digests.items() if digest != sent.digests.get(place)]):
            there, here = (shlex.quote(str(path)) for path in (staging(self._id) / place, landing.home_of(place)))
            if place not in sent.repos:
                advice.append(f"  cp -R {there} {here}")
                continue
            old, new = outline(sent.repos[place]), outline(back.repos[place])
            if git(staging(self._id) / place, "status", "--porcelain"):
                advice.append(f"  git -C {there} add -A && git -C {there} commit")
            advice.append(f"  git -C {here} pull --no-rebase {there} HEAD")
            if any(
                name.startswith(("refs/heads/", "refs/tags/")) and name != new.branch
                for name in changes(old.refs, new.refs)
            ):
                advice.append(f"  git -C {here} fetch --tags {there} 'refs/heads/*:refs/heads/handoff-{self._id}/*'")
            if any(stash not in old.stashes for stash in new.stashes):
                advice.append(f"  git -C {there} stash list  # the session's stashes are only there")
        return advice

    def _brief(self, handoff: Handoff, home: Homecoming) -> None:
        agent = self._errand.agent
        paths = {
            tree.path or "": str(staging(self._id) / tree.place) if home.overlaps else tree.source
            for tree in handoff.visit.worktrees
        }
        outputs = {handoff.far_outputs: os.fspath(agent.outputs(home.session) or "")}
        # The paths of earlier trips led to the workstation's, and now lead here. The laptop's own are valid again.
        own = briefing.with_home_forms({tree.source: "" for tree in handoff.visit.worktrees})
        moves = briefing.followed({old: new for old, new in handoff.moves.items() if old not in own}, paths | outputs)
        board.write(
            board.NOTES,
            agent.name,
            home.session,
            {"text": briefing.on_return(handoff, paths), "moves": moves},
            durable=True,
        )

    def tidy(self, handoff: Handoff) -> None:
        if handoff.homecoming and not handoff.homecoming.overlaps:
            shutil.rmtree(staging(self._id), ignore_errors=True)


def _clock_warning(ahead: float) -> Notice:
    message = f"The workstation's clock is {ahead:.0f} s ahead. Until this one has caught up, a prompt goes unanswered."
    return Notice("clock_behind", message, "Set both clocks, and wait that long before you resume.")
