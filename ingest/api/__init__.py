"""The management API. `endpoint.py` declares a call, `serving.py` serves it, and the folders hold the handlers."""
