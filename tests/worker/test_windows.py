"""What differs on Windows, simulated."""

import signal

import pytest

from exportable.errors import ExportableError
from exportable.worker.system.isolation import OutOfTime, cpu_limit


def test_a_script_may_print_what_the_code_page_lacks(cold_repo, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    monkeypatch.setenv("EXPORTABLE_NO_FORK", "1")
    script = """\
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "print(chr(0x5bfc))"], check=True)
        print("\\u5bfc\\u51fa\\u5b8c\\u6210")
    """
    with pytest.raises(ExportableError, match=r"ended without calling .* its last output was: 导出完成"):
        cold_repo.write("export.py", script).verify()


def test_a_step_that_hangs_is_ended_without_interval_timers(monkeypatch):
    monkeypatch.delattr(signal, "setitimer", raising=False)
    with pytest.raises(OutOfTime), cpu_limit(0.01):
        while True:
            pass
    with cpu_limit(600):
        total = sum(range(10))
    assert total == 45
