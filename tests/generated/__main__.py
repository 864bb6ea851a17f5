"""Rewrite each generated file that is out of date."""

from tests.generated.files import FILES, current_text, wanted_text
from tests.support import ROOT

for name in FILES:
    if (text := wanted_text(name)) != current_text(name):
        (ROOT / name).write_text(text, "utf-8")
        print(f"rewrote {name}")
