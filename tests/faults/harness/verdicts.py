"""The ways in which a case ends early."""


class Abort(Exception):
    """The case has failed and cannot go on."""


class Skip(Exception):
    """This machine cannot stage the fault."""
