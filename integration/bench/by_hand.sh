#!/bin/sh
# The rival: a handoff of opencode by a careful script. It fences nothing and verifies nothing.
# usage: by_hand.sh SESSION CWD DESTINATION small|clone REPO...   (paths below the home folder)
set -eu
session=$1 cwd=$2 to=$3 kind=$4
shift 4
ssh="ssh -F $HOME/.ssh/config -o ControlPath=$TMPDIR/shared -o StrictHostKeyChecking=accept-new"
cd "$HOME"
opencode export --pure "$session" >"$TMPDIR/session.json" 2>/dev/null &
export=$!
$ssh -o ControlMaster=yes -o ControlPersist=5 -fN ws >/dev/null 2>&1
if [ "$kind" = small ]; then
    rsync -azR --mkpath -e "$ssh" "$@" "ws:~/$to/"
else
    # The workstation's clone has the commits, so only the changed files cross.
    $ssh ws "git -c checkout.workers=0 clone -q --local ~/$1 ~/$to/$1" &
    git -C "$1" ls-files -zmo --exclude-standard >"$TMPDIR/changed"
    wait $!
    rsync -azI --from0 --files-from="$TMPDIR/changed" -e "$ssh" "$1" "ws:~/$to/$1"
fi
wait $export
# `opencode run` makes its first request seconds sooner than the terminal UI would.
resume="opencode import --pure ~/$to/session.json && opencode run --pure --session $session Continue"
gzip -1 <"$TMPDIR/session.json" |
    $ssh ws "gunzip >~/$to/session.json && tmux new-session -d -c ~/$to/$cwd \"bash -ic '$resume'\""
