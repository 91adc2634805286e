"""The one error that a user is shown without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message says what is wrong, where, and what to do."""
