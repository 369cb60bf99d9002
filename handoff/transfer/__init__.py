"""The steps that move a session from one machine to another, whichever way it goes.

A `Source` fences the session and exports its history, and a `Packer` packs that with the checkouts. `copy` moves the
shipment, and a `Destination` verifies it and imports the history. Each end runs on the machine that has its files: the
laptop calls its own end, and reaches the workstation's through requests.

    step      out: laptop to workstation    back: workstation to laptop
    fence     Source, here                  Source, by `Pause`
    pack      Source, here                  Source, by `Gather`
    move      copy(local, remote)           copy(remote, local)
    verify    Destination, by `Unpack`      Destination, here
"""
