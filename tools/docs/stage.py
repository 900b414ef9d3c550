"""Usage: stage.py FOLDER. Writes there what Doxygen reads. Run it from the project's root."""

import sys
from pathlib import Path

from headers import stage_headers
from pages import stage_pages

stage_headers(Path(sys.argv[1]) / "spool")
stage_pages(Path(sys.argv[1]) / "pages")
