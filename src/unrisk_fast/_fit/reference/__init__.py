"""Fits that carry a labelled reference over to shifted rows."""
