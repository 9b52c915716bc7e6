"""Scripts work on the real paths, and the user's files are as they were afterwards."""

import os
import signal
import subprocess
import sys
import time

import pytest

from exportable.worker.host.journal import Journal
from support import posix_only

HEAD = "import os, pathlib, shutil, subprocess, sys\nimport onnx, onnxruntime, torch\nfrom model import Model\n"
HEAD += "model, x = Model().eval(), torch.randn(2, 8)\n"
EXPORT = "torch.onnx.export(model, (x,), {path!r}, input_names=['x'], dynamic_axes={{'x': {{1: 'n'}}}}, dynamo=False)\n"
OPTIMISE = "o = onnxruntime.SessionOptions()\no.optimized_model_filepath = {}\nonnxruntime.InferenceSession(P, o)"


def kinds(verification):
    return [fault.kind for fault in verification.faults]


@pytest.mark.parametrize("stop", ["subprocess.run(['trtexec', '--onnx=a.onnx'])", "1 / 0"])
def test_an_export_that_was_never_reached_bars_confirmation(repo, stop):
    repo.model("return x * 2").write("export.py", f"{HEAD}{EXPORT.format(path='a.onnx')}{stop}\n")
    verification = repo.verify()
    assert verification.confirmed
    assert any("another program, trtexec" in note for note in verification.notes) == ("trtexec" in stop)
    repo.write("export.py", (repo.root / "export.py").read_text() + EXPORT.format(path="b.onnx"))
    assert kinds(repo.verify()) == ["untested"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "onnx.save(onnx.load(f=P), P, save_as_external_data=True, location='w2', size_threshold=0)"),
        ("", OPTIMISE.format("P")),
        ("", OPTIMISE.format("'other/old.onnx'")),
        ("shutil.rmtree('out')\nos.makedirs('out')", ""),
        ("os.rename('out', 'before')\nos.mkdir('out')", "open('before/weights', 'w').close()"),
        ("os.rename(P, 'out/old.onnx')", "os.truncate('out/weights', 2)"),
        ("pathlib.Path(P).unlink()", "pathlib.Path('other/old.onnx').write_bytes(pathlib.Path(P).read_bytes())"),
        ("shutil.copy(P, 'backup.onnx')", "os.write(os.open('out/weights', os.O_RDWR), b'x')"),
        ("", "os.system('cat out/m* > other/old.onnx; cp out/model.onnx new.onnx')"),
        ("", "subprocess.run(['sh', '-c', 'cp out/m* $(ls other/*)'])"),
    ],
)
@posix_only
def test_the_users_files_are_spared(repo, before, after):
    repo.model("return x * self.gain", init="self.gain = nn.Parameter(torch.rand(1))")
    for name in ("out/model.onnx", "out/weights", "other/old.onnx"):
        repo.write(name, f"the user's own {name}")
    repo.write("export.py", f"{HEAD}P = 'out/model.onnx'\n{before}\n{EXPORT.format(path='out/model.onnx')}{after}\n")
    files, paths = repo.files(), sorted(repo.root.rglob("*"))
    verification = repo.verify()
    assert verification.confirmed, verification.faults
    assert not any("After the export" in note for note in verification.notes)
    assert repo.files() == files
    assert sorted(repo.root.rglob("*")) == paths


def test_a_download_stays_for_the_next_try_and_a_crash_loses_nothing(repo):
    from exportable.errors import ExportableError

    repo.model("return x * 2").write("a.onnx", "the user's own")
    repo.write("export.py", f"{HEAD}open('weights.pth', 'w').close()\nos.remove('a.onnx')\nos._exit(3)")
    files = repo.files()
    with pytest.raises(ExportableError, match="exit status 3"):
        repo.verify()
    assert repo.files() == {**files, repo.root / "weights.pth": b""}


@posix_only
def test_a_killed_command_leaves_the_files_as_they_were(cold_repo, tmp_path):
    wait = "open('../exported', 'w').close()\nimport time\ntime.sleep(600)"
    cold_repo.model("return x * 2").write("a.onnx", "the user's own")
    files = cold_repo.write("export.py", HEAD + EXPORT.format(path="a.onnx") + wait).files()
    flags = ["verify", "--no-cache", "--script", "export.py", "--python", sys.executable]
    process = subprocess.Popen([sys.executable, "-m", "exportable", *flags], cwd=cold_repo.root)
    while not (tmp_path / "exported").exists() and process.poll() is None:
        time.sleep(0.1)
    assert (cold_repo.root / "a.onnx").read_bytes() != b"the user's own"
    process.send_signal(signal.SIGKILL)
    process.wait()
    deadline = time.monotonic() + 300
    while (cold_repo.root / ".exportable-undo").exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert cold_repo.files() == files


def test_the_next_run_undoes_a_power_cut_but_keeps_later_work(repo):
    repo.model("return x * 2").write("a.onnx", "first a").write("b.onnx", "first b")
    journal = Journal(str(repo.root / ".exportable-undo"))
    for name in ("a.onnx", "b.onnx"):
        journal.keep(str(repo.root / name))
        (repo.root / name).unlink()
        repo.write(name, "written since")
    os.utime(repo.root / "b.onnx", (time.time() + 60,) * 2)
    notes = repo.verify().notes
    (older,) = repo.root.glob("b.onnx.*")
    texts = [path.read_text() for path in (repo.root / "a.onnx", repo.root / "b.onnx", older)]
    assert texts == ["first a", "written since", "first b"]
    assert older.name in notes[0]
