"""Jobs that show no environment, as a Mac's own programs do not."""

import psutil

from integration.lab.marks import agents
from integration.lab.support import until


@agents("claude")
def test_a_job_that_shows_no_environment_is_named_here_and_ended_there(lab, agent):
    lab.set_up(agent)
    repo = lab.repo()
    job = "RUN: env -i /usr/bin/setsid /bin/sh -c 'sleep {} && git push' >/dev/null 2>&1 & sleep 1; touch {}"
    try:
        session, _ = lab.live_session(agent, repo, job.format(91, "here"))
        until((repo / "here").exists)
        status = lab.start(session, "--prompt", job.format(92, "there"))
        assert "sleep 91" in next(each for each in status["warnings"] if each["code"] == "jobs_left_behind")["message"]
        until(lambda: sleeping(lab.workstation))
        lab.laptop.handoff("back")
        assert sleeping(lab.laptop) and not sleeping(lab.workstation)
    finally:
        for process in sleeping(lab.laptop) + sleeping(lab.workstation):
            process.kill()


def sleeping(machine):
    """Return the jobs of this test, which the lab cannot tell by their HOME."""
    found = psutil.process_iter(["cwd", "cmdline"])
    here = [each for each in found if (each.info["cwd"] or "").startswith(str(machine.home))]
    return [each for each in here if each.info["cmdline"] in (["sleep", "91"], ["sleep", "92"])]
