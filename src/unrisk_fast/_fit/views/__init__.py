"""Fits that assume views which are independent given the class."""
