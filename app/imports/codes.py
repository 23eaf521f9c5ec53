"""Translation of a field office's words and codes to canonical outcomes, modes and activities."""

import re

from fieldcast.app.records.column_names import normalize_name
from fieldcast.models.survey.columns import MODES, OUTCOMES

CHOICES_BY_FIELD = {"outcome": OUTCOMES, "mode": MODES, "activity": ("field", "other")}
# Unambiguous synonyms only. Any other code needs an explicit mapping.
SYNONYM_PATTERNS = {
    "outcome": {
        "interview": r"completed?(_interview)?|interviewed|full_interview",
        "partial": r"partial_(interview|complete)|partially_completed?",
        "noncontact": r"non?_contact|no_answer|no_one_home|nobody_home|not_at_home|busy|voicemail|answering_machine",
        "contact": r"other_contact",
        "appointment": r"appointment_(made|set)",
        "refusal": r"refused|(final|hard)_refusal",
        "noninterview": r"non_interview|unable",
        "final_noncontact": r"final_non_contact",
        "ineligible": r"not_eligible",
        "nonsample": r"non_sample|vacant|demolished|out_of_sample",
    },
    "mode": {
        "face": r".*face_to_face.*|f2f|ftf|in_person|personal.*|capi|visit",
        "phone": r"telephone|cati|tel",
        "web": r"online|internet|cawi",
        "mail": r"post|postal|letter",
    },
    "activity": {
        "field": r"field_?work|interviewing|regular|reg|overtime|ot|travel",
        "other": r"training|(paid_|annual_|sick_)?leave|holiday|vacation|sick|pto|admin|meeting",
    },
}
# AAPOR's final disposition codes, by their first two digits.
OUTCOME_BY_AAPOR_PATTERN = {
    r"1\.[01]": "interview",
    r"1\.2": "partial",
    r"2\.1": "refusal",
    r"2\.2": "final_noncontact",
    r"2\.[39]": "noninterview",
    r"3\.\d": "unknown_eligibility",
    r"4\.[1-6]": "nonsample",
    r"4\.[0789]": "ineligible",
}


def parse_choice(field: str, text: str) -> str | None:
    """Return the canonical value of `field` for a name, synonym or AAPOR code, or None if unrecognised."""
    normalized_text = normalize_name(text)
    if normalized_text in CHOICES_BY_FIELD[field]:
        return normalized_text
    if field == "outcome" and re.fullmatch(r"[1-4][.,]\d{1,4}(\s.*)?", text) and not re.fullmatch(r"\d[.,]0", text):
        return next(
            (choice for prefix, choice in OUTCOME_BY_AAPOR_PATTERN.items() if re.match(prefix, text.replace(",", "."))),
            None,
        )
    return next(
        (choice for choice, pattern in SYNONYM_PATTERNS[field].items() if re.fullmatch(pattern, normalized_text)), None
    )


def normalize_code(text: str) -> str:
    """Remove the differences that spreadsheets introduce: case, leading zeros and a trailing `.0`."""
    integer_match = re.fullmatch(r"0*(\d+)([.,]0)?", text)
    return integer_match[1] if integer_match else " ".join(text.lower().split())


class CodeBook:
    """Looks up a code in each mapping in turn: exactly, then normalised, then by the wildcard `*`."""

    def __init__(self, *mappings: dict[str, str]) -> None:
        """Earlier mappings take precedence."""
        self._mappings = [
            (mapping, {normalize_code(code): value for code, value in mapping.items()})
            for mapping in mappings
            if mapping
        ]

    def __bool__(self) -> bool:
        return bool(self._mappings)

    def get(self, text: str) -> str | None:
        for exact_mapping, normalized_mapping in self._mappings:
            for value in (
                exact_mapping.get(text),
                normalized_mapping.get(normalize_code(text)),
                exact_mapping.get("*"),
            ):
                if value is not None:
                    return value
        return None
