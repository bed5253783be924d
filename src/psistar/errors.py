"""The errors that psistar raises on purpose. Each message names the cause and the fix."""


class PsistarError(Exception):
    """The command line prints these without a traceback."""


class InputError(PsistarError, ValueError):
    """A file, task or setting that cannot be used."""


class TrainingError(PsistarError, RuntimeError):
    """A run that could not go on."""
