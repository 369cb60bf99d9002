"""Clones that lack blobs or trees go out and come back, with their origin out of reach."""

import pytest

from tests.repos import Night, assert_same, sh

HISTORY = """mkdir e; for n in 1 2 3; do seq $n 20 > e/e; seq $n 30 > d/c; git add -A; git commit -qm $n; done
git branch other HEAD~; git tag old HEAD~2; git config uploadpack.allowFilter true; cd ..; mv repo origin"""
SPARSE = {"whole": "", "cone": "git sparse-checkout set e", "index": "git sparse-checkout set --sparse-index e"}
NIGHT = "sed -i 1s/.*/night/ a; git commit -qam night; echo loose >> e/e"
MORNING = {"nothing": "", "an edit": "echo morning >> a", "a commit": "echo morning > e/m; git add e; git commit -qm m"}


@pytest.mark.parametrize("morning", MORNING)
@pytest.mark.parametrize("sparse", SPARSE)
@pytest.mark.parametrize("filter", ["blob:none", "tree:0"])
def test_the_nights_work_lands_in_the_checkout(home, filter, sparse, morning):
    clone = f"git clone -q --filter={filter} {'--sparse' * bool(SPARSE[sparse])} file://$PWD/origin repo; cd repo"
    evening = f"{HISTORY}; {clone}\n{SPARSE[sparse]}\necho evening > b; rm -rf ../origin"
    night = Night(home, evening, NIGHT, MORNING[morning])
    assert night.land() == []
    assert sh(night.laptop, "head -1 a; cat b; tail -1 e/e").split() == ["night", "evening", "loose"]
    assert "night" in sh(night.laptop, "git log --format=%s") and (night.laptop / "d").exists() == (sparse == "whole")
    if morning == "nothing":
        assert_same(night.far, night.laptop)
    else:
        assert "morning" in sh(night.laptop, "cat a e/*")
