"""The Python runtime is an HTTP server that loads one function or app and then serves it.

It needs Python 3.9 or later, and no other dependency. It uses Flask if Flask can be imported.
"""
