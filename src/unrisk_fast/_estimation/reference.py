class Reference: pass
def as_reference(r,s): return None
