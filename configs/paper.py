"""All ten tables of the paper: 115 runs.

vitlt study --config=paper --dry_run
"""

from vitlt.config.files import run_file, shipped_configs

TABLES = [table for number in range(1, 11) for table in run_file(shipped_configs()[f"table{number}"])["TABLES"]]
