"""Files as a source of rows, and the jobs that exist only for files.

This is all that the command line needs to know about reading and writing.
"""

from ..._check.roles import Spec
from ..._monitor.lock import taking_turns
from ..._read.inputs import Input
from ..planners import kind_for
from .align import align_files
from .decisions import threshold_for
from .inputs import columns_of, columns_of_versions, find_logs
from .labels import LabelFile
from .plan import plan_table
from .source import Files
from .spreadsheet import header_of, save_windows_table
from .stored import (
    Sketches,
    describe_reference,
    is_saved,
    load_reference,
    reference_on,
    save_made_from,
)

__all__ = [
    "Files",
    "Input",
    "LabelFile",
    "Sketches",
    "Spec",
    "align_files",
    "columns_of",
    "columns_of_versions",
    "describe_reference",
    "find_logs",
    "header_of",
    "is_saved",
    "kind_for",
    "load_reference",
    "plan_table",
    "reference_on",
    "save_made_from",
    "save_windows_table",
    "taking_turns",
    "threshold_for",
]
