"""Saving into a user's folder: only this program's files change, all or none."""

import itertools
import json
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from rest_repro import RestError
from rest_repro._folders import FolderKind
from rest_repro._store import Store

KIND = FolderKind("test folder", marker="run", version=1)
OUT = Path("out")
OLD = {"a.txt": "old", "b.txt": "old", "stale.txt": "old"}
NEW = {"a.txt": "new", "b.txt": "new", "sub/c.txt": "new"}
FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill(staging, files, template=None):
    for name, text in (files | ({"to_label.csv": template} if template else {})).items():
        (staging / name).parent.mkdir(exist_ok=True)
        (staging / name).write_text(text)
    manifest = {"format_version": 1, "run": files, "files": list(files)}
    (staging / "manifest.json").write_text(json.dumps(manifest))


def save(files, folder=OUT, template=None):
    with KIND.replacing(folder) as staging:
        fill(staging, files, template)


def content(folder=OUT):
    """Every visible file but the manifest."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if not name.startswith((".", "manifest"))}


def hidden():
    return sorted(map(str, Path().rglob(".*")))


def start(work):
    process = FORK.Process(target=work)
    process.start()
    return process


def exit_code(process):
    process.join(60)
    return process.exitcode


def interrupted_save(files, stops_at, how=signal.SIGKILL):
    """Save in another process, which gets a signal just before the first change that `stops_at` accepts."""

    def watch(event, arguments):
        changes = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "fcntl.flock")
        if changes and stops_at(arguments):
            os.kill(os.getpid(), how)

    def work():
        sys.addaudithook(watch)
        save(files)

    return exit_code(start(work)) != 0


def at_step(step):
    steps = itertools.count()
    return lambda _: next(steps) == step


def before_moving_in(name):
    return lambda arguments: arguments[1] == str(OUT.resolve() / name)


def run_without_privilege(code):
    """The last line of the error. Root may write anywhere, unless it gives that right up."""
    rights = "-dac_override,-fowner"
    plain = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}"] if os.getuid() == 0 else []
    return run(code, plain).stderr.strip().rpartition("\n")[2]


def run(code, prefix=(), **streams):
    setup = f"from pathlib import Path; from {FolderKind.__module__} import FolderKind; kind = {KIND!r}"
    command = [*prefix, sys.executable, "-c", f"{setup}\n{code}"]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **streams)


def test_only_our_files_change():
    save(OLD)
    (OUT / "empty").mkdir()
    (OUT / "notes.txt").write_text("mine")
    (OUT / "link").symlink_to("nowhere")
    OUT.chmod(0o700)
    theirs = [OUT, OUT / "empty", OUT / "notes.txt", OUT / "link"]
    before = [(path.lstat().st_ino, path.lstat().st_mode) for path in theirs]
    with (OUT / "answer.json").open("w") as answer:
        save(NEW)
        answer.write("late")
    assert content() == NEW | {"notes.txt": "mine", "answer.json": "late"}
    assert [(path.lstat().st_ino, path.lstat().st_mode) for path in theirs] == before
    assert hidden() == []


def test_a_git_repository_survives_the_first_save_and_the_next():
    def git(*arguments):
        command = ["git", "-C", OUT, "-c", "user.name=a", "-c", "user.email=a@b", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    OUT.mkdir()
    git("init")
    save(OLD)
    for arguments in (("add", "."), ("commit", "-m", "old"), ("gc",)):
        git(*arguments)
    save(NEW)
    changed = git("status", "--short").splitlines()
    assert changed == [" M a.txt", " M b.txt", " M manifest.json", " D stale.txt", "?? sub/"]


def test_logs_and_empty_folders_leave_a_folder_new():
    (OUT / "logs").mkdir(parents=True)
    (OUT / "logs" / "earlier.log").write_text("failed")
    save(NEW)
    assert content() == NEW | {"logs/earlier.log": "failed"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists the open files of a pipeline")
def test_a_file_that_tee_writes_leaves_a_folder_new():
    OUT.mkdir()
    with subprocess.Popen(["tee", "out/seen.txt"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tee:
        os.write(tee.stdin.fileno(), b"a")
        tee.stdout.read(1)
        save(NEW)
    assert content() == NEW | {"seen.txt": "a"}


def test_output_redirected_to_one_of_our_files_is_refused():
    save(OLD)
    with (OUT / "a.txt").open("a") as output:
        assert "redirected to out/a.txt" in run("kind.check_destination(Path('out'))", stdout=output).stderr


@pytest.mark.parametrize("name", ["sub/c.txt", "sub"])
def test_a_users_file_under_a_new_name_of_ours_is_not_overwritten(name):
    save(OLD)
    (OUT / name).parent.mkdir(exist_ok=True)
    (OUT / name).write_text("mine")
    with pytest.raises(RestError, match=f"out/{name} is yours"):
        save(NEW)
    assert (content(), hidden()) == (OLD | {name: "mine"}, [])


@pytest.mark.parametrize(("name", "target"), [("a.txt", "../mine/c.txt"), ("sub", "../mine")])
def test_nothing_is_written_through_a_link(name, target):
    save(OLD)
    Path("mine").mkdir()
    Path("mine/c.txt").write_text("mine")
    (OUT / name).unlink(missing_ok=True)
    (OUT / name).symlink_to(target)
    with pytest.raises(RestError, match="would overwrite it"):
        save(NEW)
    assert ((OUT / name).is_symlink(), content(Path("mine"))) == (True, {"c.txt": "mine"})


def test_a_link_to_the_folder_stays_a_link():
    Path("link").symlink_to("out")
    for files in (OLD, NEW):
        save(files, Path("link"))
    assert (Path("link").is_symlink(), content()) == (True, NEW)


def test_a_damaged_list_of_files_deletes_nothing_of_the_users():
    save(OLD)
    Path("mine.txt").write_text("mine")
    (OUT / "up").symlink_to("..")
    (OUT / ".git").mkdir()
    (OUT / ".git" / "HEAD").touch()
    strays = ["../mine.txt", str(Path("mine.txt").absolute()), "up/mine.txt", ".git/HEAD", "", ".", "\0", 7]
    (OUT / "manifest.json").write_text(json.dumps(KIND.manifest(OUT) | {"files": [*OLD, *strays, "x" * 300]}))
    save(NEW)
    assert (Path("mine.txt").exists(), (OUT / ".git" / "HEAD").exists(), content()) == (True, True, NEW)


def test_a_template_is_replaced_or_deleted_only_while_unchanged():
    save(OLD, template="first")
    save(OLD, template="second")
    assert content()["to_label.csv"] == "second"
    save(OLD)
    assert content() == OLD
    save(OLD, template="third")
    (OUT / "to_label.csv").write_text("filled")
    for template in ("third", "fourth", None):
        save(NEW, template=template)
        assert (content(), hidden()) == (NEW | {"to_label.csv": "filled"}, [])


@pytest.mark.parametrize("old", [OLD, {}], ids=["rerun", "first run"])
@pytest.mark.parametrize("next_run", ["reads", "writes"])
def test_a_kill_at_any_step_leaves_the_old_or_the_new(old, next_run):
    outcomes = []
    for step in itertools.count():
        shutil.rmtree(OUT, ignore_errors=True)
        if old:
            save(old)
        if not interrupted_save(NEW, at_step(step)):
            break
        # What a program sees that knows nothing of the hidden folder.
        assert len(set(content().values())) <= 1
        if next_run == "reads":
            assert (KIND.manifest(OUT) or {"run": {}})["run"] == content()
            assert content() in (old, NEW)
            outcomes.append(content() == NEW)
        save({"last.txt": "last"})
        assert (content(), hidden()) == ({"last.txt": "last"}, [])
    assert step > 10
    if next_run == "reads":
        assert (outcomes, set(outcomes)) == (sorted(outcomes), {False, True})


def test_ctrl_c_during_the_move_finishes_it():
    save(OLD)
    moving, seen = before_moving_in("b.txt"), itertools.count()
    assert interrupted_save(NEW, lambda arguments: moving(arguments) and next(seen) == 0, signal.SIGINT)
    assert (content(), hidden()) == (NEW, [])


def test_a_reader_that_may_not_finish_a_save_says_so():
    save(OLD)
    assert interrupted_save(NEW, before_moving_in("b.txt"))
    subprocess.run(["chmod", "-R", "a-w", OUT], check=True)
    assert "has not finished saving" in run_without_privilege("kind.manifest(Path('out'))")


def test_a_file_made_after_a_kill_is_not_overwritten():
    save(OLD)
    assert interrupted_save(NEW, before_moving_in("a.txt"))
    (OUT / "sub").write_text("mine")
    with pytest.raises(RestError, match="sub is yours"):
        KIND.manifest(OUT)
    (OUT / "sub").rename("moved")
    assert KIND.manifest(OUT)["run"] == content() == NEW


def test_a_live_runs_files_are_not_cleared_and_the_last_to_finish_wins():
    with KIND.replacing(OUT) as staging:
        fill(staging, NEW)
        save(OLD)
        assert content() == OLD
    assert (content(), hidden()) == (NEW, [])


def test_writers_at_once_never_mix():
    def writer(name):
        return lambda: [save({"a.txt": name, "b.txt": name, name: name}) for _ in range(15)]

    assert [exit_code(process) for process in [start(writer(name)) for name in "xyz"]] == [0, 0, 0]
    assert (KIND.manifest(OUT)["run"], hidden()) == (content(), [])


def test_a_save_during_a_read_is_noticed():
    save(OLD)
    with KIND.reading(OUT):
        assert content() == OLD
    with pytest.raises(RestError, match="while it was read"), KIND.reading(OUT):
        save(NEW)


def test_what_an_earlier_release_left_beside_the_folder_is_cleared():
    save(OLD)
    for name in (".out.0123abcd.partial", ".out.replaced", ".other.0123abcd.partial"):
        shutil.copytree(OUT, name)
    Path(".out.lock").touch()
    save(NEW)
    assert hidden() == [".other.0123abcd.partial"]


def test_a_read_only_result_that_an_earlier_release_swapped_out_is_kept():
    save(OLD)
    shutil.copytree(OUT, ".out.replaced")
    Path(".out.replaced").chmod(0o555)
    manifest = json.dumps(KIND.manifest(OUT) | {"files": []})
    run_without_privilege(
        f"with kind.replacing(Path('out')) as new: (new / 'manifest.json').write_text({manifest!r})"
    )
    assert (content(), content(Path(".out.replaced"))) == ({}, OLD)


@pytest.mark.parametrize("made_again", [False, True])
def test_the_only_copy_that_an_earlier_release_swapped_out_is_read(made_again):
    save(OLD)
    (OUT / "notes.txt").write_text("mine")
    (OUT / "empty").mkdir()
    OUT.rename(".out.replaced")
    if made_again:
        OUT.mkdir()
    assert KIND.manifest(OUT)["run"] == OLD
    assert (content(), (OUT / "empty").is_dir(), hidden()) == (OLD | {"notes.txt": "mine"}, True, [])


def test_an_only_copy_that_cannot_be_restored_is_named_and_kept():
    save(OLD)
    (OUT / ".git").mkdir()
    OUT.rename(".out.replaced")
    (OUT / ".git").mkdir(parents=True)
    with pytest.raises(RestError, match=r"earlier out at .*\.out\.replaced"):
        save(NEW)
    assert content(Path(".out.replaced")) == OLD


@pytest.mark.parametrize("name", ["out", "out/b.txt", "out/manifest.json"])
def test_what_is_read_only_is_refused_at_the_start(name):
    save(OLD)
    Path(name).chmod(0o555)
    assert f"{name} is read-only" in run_without_privilege("kind.check_destination(Path('out'))")


@pytest.mark.parametrize(
    "place", ["cache/rest_repro-store", "cache/rest_repro-downloads/a/b", "in/new", "in/away", "in/away/new"]
)
def test_a_place_that_clearing_the_cache_deletes_is_refused(private_cache, place):
    Store("facts").write("key", 1)
    Path("cache").symlink_to(private_cache)
    Path("in").symlink_to(private_cache / "rest_repro-store")
    Path("in/away").symlink_to(Path.cwd() / "elsewhere")
    with pytest.raises(RestError, match=r"--clear-cache would delete it\. Name a folder outside it\.$"):
        KIND.check_destination(Path(place))
    save(NEW, Path("cache/mine"))


def test_the_cache_may_lie_in_the_folder(monkeypatch):
    monkeypatch.setenv("REST_REPRO_CACHE", "out/cache")
    Store("facts").write("key", 1)
    save(NEW)
    assert KIND.manifest(OUT)["run"] == NEW


def test_the_cache_clears_what_a_kill_left_a_day_ago():
    store = Store("facts")
    store.folder.mkdir(parents=True)
    old, recent = (store.folder / f".{digit * 32}.partial" for digit in "01")
    for path in (old, recent):
        path.touch()
    os.utime(old, (0, 0))
    store.write("key", 1)
    assert list(store.folder.glob(".*")) == [recent]


def test_a_disk_that_takes_no_more_weights_is_named():
    save(OLD)

    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        message = r"^Cannot write out \(File too large\)\. Make room on its disk"
        with pytest.raises(RestError, match=message), KIND.replacing(OUT) as staging:
            save_file({"weight": np.zeros(1000)}, staging / "model.safetensors")

    assert exit_code(start(work)) == 0
    assert (content(), hidden()) == (OLD, [])


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077], ids=oct)
def test_every_file_gets_the_umasks_mode(umask):
    before = os.umask(umask)
    try:
        with KIND.replacing(OUT) as staging:
            fill(staging, {"a.txt": "new", "model.safetensors": ""})
            (staging / "model.safetensors").unlink()
            save_file({"weight": np.zeros(3)}, staging / "model.safetensors")
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in OUT.iterdir()] == [0o666 & ~umask] * 3
