"""Row limits of the settings tables that list waves."""

import re
from datetime import date, timedelta

import pytest

from tests.support.crawler import extract_text


@pytest.mark.parametrize(("page_path", "table_name"), [("rows/waves", "waves"), ("prices", "prices")])
def test_wave_tables_show_latest_rows_by_default_and_all_on_request(sqlite, create_users, page_path, table_name):
    manager, url = create_users("study").manager, f"/surveys/study/settings/{page_path}"
    waves = [
        {"wave": f"W{index}", "start_date": str(date(2020, 1, 6) + timedelta(weeks=index)), "weeks": 1}
        for index in range(30)
    ]
    manager.post("/api/v1/surveys/study/tables/waves/rows", json={"rows": waves}).raise_for_status()

    def list_wave_numbers(query):
        return re.findall(r"\bW(\d+)\b", extract_text(manager.get(url + query).text))

    assert list_wave_numbers("") == [str(index) for index in range(29, 5, -1)]
    assert "The first 24 of 30 rows" in extract_text(manager.get(url).text)
    assert len(list_wave_numbers(f"?all={table_name}")) == len(list_wave_numbers(f"?download={table_name}.csv")) == 30
    assert "0" in list_wave_numbers("?wave=W0")
