from .._targets.classes.kinds import detect_kind as detect_kind
