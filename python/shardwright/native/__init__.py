"""ctypes bindings of the two C APIs."""
