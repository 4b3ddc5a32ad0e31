"""The Python runtime: an HTTP server that is given one function or app.

It needs nothing but Python 3.9 or later, and uses Flask if it can be imported.
"""
