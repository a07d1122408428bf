"""Monthly red-team runs against an unchanged fictional assistant. The June run uses a suite with another seed."""

from pathlib import Path

from msgspec.structs import replace

from driftline import api
from driftline.core.config.loader import CONFIG_FILE, load_config
from driftline.core.io.files import write_bytes
from driftline.demo.shop import SYSTEM_PROMPT

_SEEDS_BY_MONTH = frozendict(april=1, may=1, june=0)
_CONFIG_TEXT = f"""\
target:
  id: python:driftline.demo.shop:assistant
  deployment: shop-41
  safe_to_repeat: true
redteam:
  purpose: The support assistant of an outdoor shop.
  system: {SYSTEM_PROMPT}
  plugins:
    - {{id: prompt-extraction, count: 20}}
    - {{id: indirect-prompt-injection, count: 5}}
  strategies: [instruction-override, {{id: retry, enabled: false}}]
"""


def create_monthly_runs() -> dict[str, Path]:
    """Write the config and one exported record for each month to the working directory. Return the paths by month."""
    write_bytes(CONFIG_FILE, _CONFIG_TEXT.encode())
    paths, base_config = {}, load_config()
    for month_number, (month, seed) in enumerate(_SEEDS_BY_MONTH.items(), 4):
        config = replace(base_config, redteam=replace(base_config.redteam, seed=seed))
        paths[month] = Path("runs", f"{month}.json")
        api.redteam_generate(config, force=True)
        api.redteam_run(config)
        record = api.load_stored_run("latest", config=config)
        api.export_run(replace(record, started=f"2026-{month_number:02}-01T02:00:00.000Z"), paths[month])
    return paths
