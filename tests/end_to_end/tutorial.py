"""The steps and assertions of docs/getting-started.md, shared by the browser and API tests."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.simulation.practice import simulate_practice_survey
from tests.end_to_end.ledger import Ledger
from tests.end_to_end.wave_status import assert_mail_matches_status, trigger_weekly_digest
from tests.support.web import FIELDCAST_EXECUTABLE

WEEKLY_FILES = ("visits.csv", "payroll.csv", "answers.csv")
EASTER_HOLIDAYS = ["2025-04-17", "2025-04-18", "2025-04-19", "2025-04-20"]
REDUCED_BUDGET = 145_000


class TutorialScenario:
    """Runs the tutorial's wave through `driver` and compares the results with a `Ledger`."""

    def __init__(self, driver, directory, smtp):
        self.driver, self.directory, self.smtp = driver, directory, smtp
        self.write_practice_files()
        self.ledger, self.true_sample = Ledger(directory), simulate_practice_survey().waves[-1].setup.sample

    def write_practice_files(self, *options):
        subprocess.run([FIELDCAST_EXECUTABLE, "practice", self.directory, *options], check=True)

    def upload_week(self, week, *file_names):
        paths = [self.directory / f"week-{week:02d}" / name for name in file_names or WEEKLY_FILES]
        self.ledger.uploaded_paths += paths
        self.driver.upload_files(paths)

    def read_verified_status(self, in_phase_two=False):
        """Read the wave's status and assert that its interviews and spending match the ledger."""
        status = self.driver.read_status()
        assert status.interviews == len(self.ledger.respondent_ids)
        assert status.spent == pytest.approx(self.ledger.compute_spending(in_phase_two), abs=0.51)
        return status

    def run(self):
        self.driver.create_survey(sorted((self.directory / "start").iterdir()))
        self.check_late_and_corrected_timesheets()
        self.check_resignation_and_holidays()
        self.check_import_undo()
        self.check_budget_cut()
        self.check_phase_two()
        self.check_weights()
        self.check_area_estimates()

    def check_late_and_corrected_timesheets(self):
        initial_status = self.driver.read_upcoming_wave_status()
        assert (initial_status.interviews or 0, initial_status.spent) == (0, 6000)
        for week in (1, 2):
            self.upload_week(week)
            assert self.read_verified_status().headline.startswith("Continue")

        self.upload_week(3)
        late_status, recorded_spending = self.driver.read_status(), self.ledger.compute_spending()
        assert late_status.has_alert("0002: timesheet missing or unfinished for week 3")
        assert "0002: timesheet missing" in assert_mail_matches_status(trigger_weekly_digest(self.smtp), late_status)
        self.upload_week(4)
        assert not self.read_verified_status().has_alert("timesheet missing")
        late_rows = self.ledger.payroll.query("`Employee ID` == '0002' and week == 3")
        late_cost = late_rows["Hrs"].sum() * self.ledger.wages["0002"] * 1.3 + late_rows["Mileage paid"].sum()
        assert late_status.spent - recorded_spending == pytest.approx(late_cost, rel=0.25)

        self.upload_week(5)
        uncorrected_spending = self.ledger.compute_spending()
        self.upload_week(5, "payroll-correction.csv")
        assert self.ledger.compute_spending() == pytest.approx(
            uncorrected_spending - 10 * self.ledger.wages["0003"] * 1.3
        )
        self.driver.set_end_date("0007", "2025-04-13")
        assert self.read_verified_status().has_alert("0007 leaves within a week")

    def check_resignation_and_holidays(self):
        hours = self.driver.read_weekly_hours()
        assert hours.loc["0007", 6] > 15
        assert not hours.loc["0007", 7:].any()
        assert hours[7].sum() == pytest.approx(hours[8].sum(), rel=0.1)

        self.upload_week(6)
        self.driver.set_holidays(EASTER_HOLIDAYS)
        assert self.read_verified_status().has_alert("0007 has left")
        hours = self.driver.read_weekly_hours()
        assert "0007" not in hours.index
        self.upload_week(7)
        assert not self.read_verified_status().has_alert("far below forecast")
        worked_hours = self.ledger.payroll.groupby("week")["Hrs"].sum()
        assert worked_hours[7] < 0.6 * worked_hours[6]
        assert hours[7].sum() == pytest.approx(worked_hours[7], rel=0.2)
        # The holiday week must not lower the forecast for later weeks.
        assert self.driver.read_weekly_hours()[8].sum() == pytest.approx(hours[8].sum(), rel=0.05)

    def check_import_undo(self):
        self.upload_week(8)
        original_status, hours = self.read_verified_status(), self.driver.read_weekly_hours()
        self.upload_week(8, "payroll-other-project.csv")
        assert self.read_verified_status().has_alert("The whole staff's hours are far below forecast")
        self.driver.undo_last_import()
        self.ledger.uploaded_paths.pop()
        assert self.driver.read_status() == original_status
        assert self.driver.read_weekly_hours().equals(hours)

    def check_budget_cut(self):
        self.upload_week(9)
        assert self.read_verified_status().headline.startswith("Continue for two more weeks")
        what_if_headline = self.driver.evaluate_budget(REDUCED_BUDGET)
        self.driver.set_budget(REDUCED_BUDGET)
        reduced_status = self.read_verified_status()
        assert reduced_status.headline == what_if_headline
        assert reduced_status.headline.startswith("Continue for one more week")
        assert reduced_status.has_alert("The budget is at risk")
        self.upload_week(10)
        status = self.read_verified_status()
        assert status.headline.startswith("Switch now")
        assert "budget of $145,000" in assert_mail_matches_status(trigger_weekly_digest(self.smtp), status)

    def check_phase_two(self):
        subsample_path = self.directory.parent / "subsample.csv"
        self.driver.adopt_switch(subsample_path)
        adopted_status = self.driver.read_status()
        assert adopted_status.headline.startswith("The switch is adopted")
        fraction = int(adopted_status.headline.partition("%")[0].split()[-1]) / 100
        self.subsample = subsample = pd.read_csv(subsample_path, encoding="utf-8-sig", index_col="case_id")
        selected_ids = subsample.index[subsample["phase2_selected"] == 1]
        assert set(subsample.index) == self.ledger.open_case_ids
        assert subsample["phase2_probability"].to_numpy() == pytest.approx(fraction)
        assert abs(len(selected_ids) - fraction * len(subsample)) <= 1
        base_weights = self.ledger.sample["Design weight"][subsample.index]
        assert subsample["weight"].to_numpy() == pytest.approx(
            (base_weights * subsample["phase2_selected"] / fraction).to_numpy()
        )
        assert subsample["weight"].sum() == pytest.approx(base_weights.sum(), rel=0.06)

        self.ledger.record_subsample(selected_ids)
        self.write_practice_files("--subsample", subsample_path)
        phase_one_call_count = len(self.ledger.visits)
        self.upload_week(11)
        assert self.read_verified_status(in_phase_two=True).headline == "Phase two is under way, with one week to go"
        self.upload_week(12)
        final_status = self.read_verified_status(in_phase_two=True)
        assert set(self.ledger.visits["Serial"][phase_one_call_count:]) <= set(selected_ids)
        assert final_status.headline == "This wave has ended"
        assert final_status.spent <= REDUCED_BUDGET
        assert adopted_status.forecast_hours == pytest.approx(
            self.ledger.payroll.query("week > 10")["Hrs"].sum(), rel=0.2
        )
        assert_mail_matches_status(trigger_weekly_digest(self.smtp), final_status)

    def check_weights(self):
        weight = self.driver.compute_weights().set_index("case_id")["weight"].dropna()
        assert set(weight.index) == self.ledger.respondent_ids
        eligible_weights = self.true_sample.base_weight * self.true_sample.traits["eligible"]
        assert weight.sum() == pytest.approx(eligible_weights.sum(), rel=0.06)
        adjustment_factors = weight / self.ledger.sample["Design weight"][weight.index]
        is_phase_two = adjustment_factors.index.isin(self.subsample.index)
        fraction = self.subsample["phase2_probability"].iloc[0]
        assert adjustment_factors[is_phase_two].mean() / adjustment_factors[~is_phase_two].mean() == pytest.approx(
            1 / fraction, rel=0.1
        )
        estimate = np.average(self.ledger.responses["Years of education"][weight.index], weights=weight)
        assert estimate == pytest.approx(
            np.average(self.true_sample.answers["years_of_education"], weights=eligible_weights), abs=0.4
        )

    def check_area_estimates(self):
        areas = self.driver.estimate_areas(self.directory / "population.csv", "years_of_education").set_index("area")
        weight = self.true_sample.base_weight * self.true_sample.traits["eligible"]
        county = self.ledger.sample["County"].to_numpy()
        totals = pd.DataFrame({"years": weight * self.true_sample.answers["years_of_education"], "people": weight})
        true_means = totals.groupby(county).sum().eval("years / people")
        assert sorted(areas.index) == list(true_means.index)
        assert (
            areas["interviews"].to_dict()
            == self.ledger.sample["County"][list(self.ledger.respondent_ids)].value_counts().to_dict()
        )
        assert (
            true_means.between(areas["estimate_low"][true_means.index], areas["estimate_high"][true_means.index]).sum()
            >= 10
        )
        assert ((areas["estimate"] - true_means) ** 2).mean() < 0.5 * true_means.var()
