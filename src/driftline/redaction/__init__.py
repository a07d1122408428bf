"""Replace secrets and personal details with pseudonyms of the same kind."""

from driftline.redaction.account_mapping import list_pseudonym_spellings, restore_pseudonyms, substitute_test_accounts
from driftline.redaction.files import FileScan, SensitiveLocation, redact_file, scan_file
from driftline.redaction.redactor import Redactor, get_redactor

__all__ = [
    "FileScan",
    "Redactor",
    "SensitiveLocation",
    "get_redactor",
    "list_pseudonym_spellings",
    "redact_file",
    "restore_pseudonyms",
    "scan_file",
    "substitute_test_accounts",
]
