from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast.app.digests.schedule import WEEKDAYS, compute_next_occurrence, find_due_occurrence
from fieldcast.app.digests.tables import DigestSchedule


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def build_schedule(since, weekday="monday", time_of_day="07:00", last_week=None):
    return DigestSchedule(
        enabled=True, weekday=weekday, time_of_day=time.fromisoformat(time_of_day), since=since, last_week=last_week
    )


def simulate_send_times(schedule, timezone, day_count, step=timedelta(minutes=30)):
    """Return the times at which a worker that polls every `step` would send the digest."""
    send_times = []
    for current_time in (schedule.since + step_index * step for step_index in range(timedelta(day_count) // step)):
        if occurrence := find_due_occurrence(schedule, timezone, current_time):
            schedule.last_week = occurrence.week_start
            send_times.append(current_time)
    return send_times


@pytest.mark.parametrize(
    ("timezone", "weekday", "time_of_day", "since", "expected"),
    [
        ("America/Detroit", "monday", "07:00", "2026-03-01", ["2026-03-02 12:00", "2026-03-09 11:00"]),
        ("America/Detroit", "sunday", "02:30", "2026-03-02", ["2026-03-08 07:30", "2026-03-15 06:30"]),
        ("Europe/London", "sunday", "01:30", "2026-10-19", ["2026-10-25 00:30", "2026-11-01 01:30"]),
        ("Pacific/Auckland", "monday", "07:00", "2026-12-25", ["2026-12-27 18:00", "2027-01-03 18:00"]),
    ],
    ids=["the clocks go forward", "a skipped time", "a repeated time", "a new year east of Greenwich"],
)
def test_send_time_follows_survey_timezone(timezone, weekday, time_of_day, since, expected):
    assert simulate_send_times(build_schedule(parse_utc(since), weekday, time_of_day), timezone, 14) == [
        parse_utc(timestamp) for timestamp in expected
    ]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.sampled_from(
        ["America/Santiago", "Australia/Lord_Howe", "Pacific/Kiritimati", "America/Nuuk", "Asia/Kathmandu"]
    ),
    st.sampled_from(WEEKDAYS),
    st.sampled_from(["00:00", "02:15", "07:00", "23:30"]),
)
def test_one_digest_per_week_in_any_timezone(timezone, weekday, time_of_day):
    send_times = simulate_send_times(
        build_schedule(parse_utc("2026-01-01 03:07"), weekday, time_of_day), timezone, 365, timedelta(hours=12)
    )
    send_dates = [send_time.astimezone(ZoneInfo(timezone)).date() for send_time in send_times]
    assert len(send_dates) in (52, 53)
    assert all(6 <= (later - earlier).days <= 8 for earlier, later in pairwise(send_dates))


def test_only_latest_missed_week_is_due():
    schedule = build_schedule(parse_utc("2026-01-01"), last_week=date(2026, 1, 5))
    assert find_due_occurrence(schedule, "UTC", parse_utc("2026-02-05")).due_at == parse_utc("2026-02-02 07:00")
    schedule.last_week = date(2026, 2, 2)
    assert find_due_occurrence(schedule, "UTC", parse_utc("2026-02-05")) is None


def test_changing_weekday_does_not_send_twice_in_one_week():
    schedule = build_schedule(parse_utc("2026-01-06"), "friday", last_week=date(2026, 1, 5))
    assert compute_next_occurrence(schedule, "UTC", parse_utc("2026-01-06")).due_at == parse_utc("2026-01-16 07:00")


def test_occurrence_before_schedule_change_is_not_due():
    assert find_due_occurrence(build_schedule(parse_utc("2026-01-07")), "UTC", parse_utc("2026-01-08")) is None
