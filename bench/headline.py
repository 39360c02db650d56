"""The README's comparison with NannyML, on the real logs that come with packages."""

import logs
import outages
from problems import arguments

if __name__ == "__main__":
    arguments(__doc__, data=False)
    logs.compare("held out", logs.logs_of(outages.held_out(), logs.MODELS))
