"""Moving the sessions that are at work when the lid closes, with no command.

service.py is the process that `lid on` installs. While the lid is open, readiness.py keeps those sessions on standby.
latch.py holds sleep off, move.py moves them, and waking.py tells the user afterwards. core/lid.py has the time limits.
"""
