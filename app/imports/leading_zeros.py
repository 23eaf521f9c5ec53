"""Restores leading zeros that a spreadsheet stripped from ids, which would otherwise create new entities."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.imports.row_errors import RowErrorCollector
from fieldcast.app.records.arrays import is_in, replace_dictionary, to_mask

ZERO_PADDED_PATTERN = r"^0\d+$"
EXACT_IDS_HINT = "If they really are different, set the option exact_ids."


def restore_leading_zeros(
    name: str,
    column: pa.DictionaryArray,
    survey_ids: Sequence[str],
    is_defining_table: bool,
    errors: RowErrorCollector,
    notes: list[str],
) -> pa.DictionaryArray:
    """Restore the leading zeros of ids that match `survey_ids`, or add an error where that is unsafe.

    `is_defining_table` is true for the table that introduces these ids, in which new ids are expected.
    """
    known_ids = pa.array(survey_ids, pa.string())
    ids = column.dictionary
    unknown_ids = ids.filter(to_mask(pc.ascii_is_decimal(ids)) & ~to_mask(pc.is_in(ids, known_ids)))
    # In the defining table, a known id that the file also contains is not a candidate match.
    candidate_ids = known_ids.filter(
        to_mask(pc.ascii_is_decimal(known_ids)) & ~(is_defining_table & to_mask(pc.is_in(known_ids, ids)))
    )
    matches = candidate_ids.take(pc.index_in(pc.ascii_ltrim(unknown_ids, "0"), pc.ascii_ltrim(candidate_ids, "0")))
    if matches.null_count == len(matches):
        return column
    match_by_id = dict(
        zip(unknown_ids.filter(matches.is_valid()).to_pylist(), matches.drop_null().to_pylist(), strict=True)
    )
    stripped_ids = {file_id: known_id for file_id, known_id in match_by_id.items() if len(file_id) < len(known_id)}
    file_id, known_id = next(iter((stripped_ids or match_by_id).items()))

    if stripped_ids and not pc.match_substring_regex(ids, ZERO_PADDED_PATTERN).true_count:
        widths = pc.unique(pc.binary_length(candidate_ids)).to_pylist()
        # If all known ids have the same width, new ids in this file have lost their zeros too.
        restored_ids = (
            {text: text.zfill(widths[0]) for text in unknown_ids.to_pylist()} if len(widths) == 1 else stripped_ids
        )
        notes.append(f"The {name} column had lost its leading zeros, which were put back: {file_id} is {known_id}.")
        return replace_dictionary(column, pa.array([restored_ids.get(text, text) for text in ids.to_pylist()]))
    if not is_defining_table or len(match_by_id) > 1:
        remedy = (
            "Put the zeros back." if stripped_ids else "Undo the import that lost the zeros, then import this again."
        )
        problem = f"differs only in leading zeros from {known_id}, which the survey already has"
        errors.add(
            is_in(column, stripped_ids or match_by_id),
            name,
            problem,
            f"{remedy} {EXACT_IDS_HINT}",
            reason="leading-zeros-mismatch",
        )
    return column
