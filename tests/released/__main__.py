"""Record the present version of each schema, with an event of it, unless it is recorded."""

import json

from jobtide.bus import catalogue, codec
from tests.released import SCHEMAS, fingerprint

released = json.loads(SCHEMAS.read_text()) if SCHEMAS.exists() else {}
for line in (catalogue.FOLDER / "examples.jsonl").read_text().splitlines():
    name = json.loads(line)["type"]
    entry = {
        "fingerprint": fingerprint(catalogue.schema(name)),
        "value": codec.encode(codec.from_json_line(line))[0].hex(),
        "event": json.loads(line),
    }
    released.setdefault(f"{name}/{catalogue.current_version(name)}", entry)
rows = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in sorted(released.items()))
SCHEMAS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
