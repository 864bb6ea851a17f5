"""A clock that can be set, for a Python process that has its folder on PYTHONPATH."""

from contextlib import contextmanager

_SITECUSTOMIZE = """import pathlib, time
_true, _skew = time.time, pathlib.Path(__file__).with_name("skew")
time.time = lambda: _true() + float(_skew.read_text())
"""


class Clock:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self._set(0)

    def _set(self, skew):
        self.skew = skew
        (self.folder / "skew.new").write_text(str(skew))
        (self.folder / "skew.new").replace(self.folder / "skew")

    @contextmanager
    def off_by(self, seconds):
        self._set(seconds)
        try:
            yield
        finally:
            self._set(0)
