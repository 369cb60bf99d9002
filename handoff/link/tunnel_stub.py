"""The only code that a machine behind a tunnel is sent before it has answered the challenge. It is sent as text."""

import hmac
import json
import os


def keep(place: str, secret: str) -> None:
    """Store the secret at this place below the home folder, for this user alone."""
    path = os.path.join(os.path.expanduser("~"), place)
    mask = os.umask(0o077)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        json.dump({"version": 1, "secret": secret}, file)
        file.flush()
        os.fsync(file.fileno())
    os.umask(mask)


def answer(place: str, challenge: str) -> None:
    """Print the answer to the challenge, or an empty one if there is no secret. Then run the next line of input."""
    try:
        with open(os.path.join(os.path.expanduser("~"), place)) as file:
            proof = hmac.new(json.load(file)["secret"].encode(), challenge.encode(), "sha256").hexdigest()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        proof = ""
    os.write(1, f"\nhandoff:answer {proof}\n".encode())
    # The unbuffered read leaves the rest of the stream alone.
    with open(0, "rb", 0, closefd=False) as stream:
        line = stream.readline()
    if line:
        exec(eval(line), {})
