"""A save from GDScript is killed at any point, or meets a full disk. The earlier file must open."""

import shlex
import sys

import pytest
from godot.probing import probe_each_statement
from godot.renderer import with_fixtures

from kpcore import nn

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It needs limits on files.")
OUR_ERRORS = [r"^ERROR: Kompute\w+.*Could not write .*disk has room\.$"]


def with_little_room(project, ending):
    """From now on no file may pass 64 KiB. `ending` is how the shell runs Godot, as "$0" "$@"."""
    script = f"ulimit -c 0; ulimit -f 128; {ending}"
    command = shlex.join(["sh", "-c", script, str(project.godot)])
    project.godot = project.folder / "limited"
    project.godot.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    project.godot.chmod(0o755)
    return project


def test_the_disk_as_it_is_before_each_statement_holds_the_old_file_or_the_new(project):
    probe_each_statement(project.addon / "files" / "disk.gd")
    with_fixtures(project).case("saves", "each_moment", tolerated=["had not been loaded"])


def test_a_save_that_is_killed_half_way_leaves_the_old_file(project):
    with_little_room(with_fixtures(project), '"$0" "$@"; echo "ENDED BY $(kill -l $?)"')
    assert "ENDED BY XFSZ" in project.run("--", "saves", "test_being_killed")
    assert nn.load_dataset(project.folder / "saves" / "file").rows.tolist() == [[1]]
    (draft,) = (project.folder / "saves").glob(".kompute-*.tmp")
    assert draft.stat().st_size == 64 << 10


def test_a_full_disk_is_a_clear_error_and_leaves_only_the_old_file(project):
    nn.mlp([200, 100]).save(project.folder / "large.kpmodel")
    with_little_room(with_fixtures(project), 'trap "" XFSZ; exec "$0" "$@"')
    project.case("saves", "a_full_disk", tolerated=OUR_ERRORS)


def test_a_file_that_would_be_refused_is_not_written(project):
    project.case("saves", "too_many_labels", tolerated=["labels are beyond the limit"])
