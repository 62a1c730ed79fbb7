import os

# Without i, l, o and u, which are misread when an id is copied from a screen.
_LETTERS = b"0123456789abcdefghjkmnpqrstvwxyz" * 8


def new_id() -> str:
    return os.urandom(10).translate(_LETTERS).decode()
