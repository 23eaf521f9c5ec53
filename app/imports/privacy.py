"""Detection of columns that identify a sample member. No model needs them, so they are omitted by default."""

import re

import pyarrow as pa
import pyarrow.compute as pc

PERSONAL_NAME_PATTERN = re.compile(
    r"(^|_)((first|last|sur|fore|full|given|family|middle|resp|respondent|contact|hh|nach|vor|[fl])?name|[a-z]*address(line)?|contact_(no|number)|addr|street"
    r"|house_?(no|number)|post(al)?_?code|zip(_?code)?|(tele|cell|mobile|home|work)?phone(_?n(o|umber))?|tel|mobile"
    r"|dialed_?number|e_?mail(address)?|lat|latitude|lon|lng|longitude|gps|geopoint|coord(inate)?s?|easting|northing"
    r"|ssn|dob|birth_?date|date_of_birth)\d*(_|$)|^respondent$"
)
# Names of areas and groups, and attributes of an address or telephone, identify nobody.
EXEMPT_NAME_PATTERN = re.compile(
    r"(^|_)(region|state|county|country|area|district|province|stratum|psu|segment|team|domain|wave)_name$"
    r"|^(has|n|num|any)_|_(type|flag|available|known|count|status|quality|match|matched|source|condition|rate)$"
)
PERSONAL_VALUE_PATTERN = (
    r"^[^@\s]+@[^@\s]+\.\w+$"
    r"|^(\+\d[\d ().-]{7,}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|0\d{2,4}[ /]\d{3,4}[ ]?\d{3,4})$"
    r"|^([2-9]\d{9}|[01]\d{10})$"
    r"|^-?\d{1,2}\.\d{4,}[ ,;]+-?\d{1,3}\.\d{4,}"
    r"|(?i:^\d+\w?,? .*\b(street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|close|court|ct|place)\b)"
)
BOOLEAN_VALUES = pa.array(["0", "1", "0.0", "1.0", "yes", "no", "y", "n", "true", "false", "na"])


def is_personal_column(name: str, heading: str, column: pa.DictionaryArray) -> bool:
    """Guess from the heading and up to 500 distinct values whether a column holds personal data."""
    sample = column.dictionary[:500]
    if len(sample) and not pc.is_in(pc.utf8_lower(sample), BOOLEAN_VALUES).false_count:
        return False
    snake_case_heading = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).lower()
    if any(
        PERSONAL_NAME_PATTERN.search(candidate) for candidate in (name, snake_case_heading)
    ) and not EXEMPT_NAME_PATTERN.search(snake_case_heading):
        return True
    return pc.match_substring_regex(sample, PERSONAL_VALUE_PATTERN).true_count > len(sample) / 2
