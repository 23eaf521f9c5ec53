"""Test oracle: the practice survey's counts and costs, computed from its CSV files without Fieldcast's code."""

import pandas as pd

WAVE_START_DATE = pd.Timestamp("2025-03-03")
OVERHEAD_RATE, INTERVIEW_INCENTIVE, MAILING_COST, PREPAID_INCENTIVE, FIXED_COSTS = 0.3, 40, 8, 20, 6000
RESPONDENT_CODES, OPEN_CODES, SCREENED_CODE = ("50", "51"), ("10", "20", "21", "22", "30"), "30"


def read_office_csv(path):
    return pd.read_csv(path, dtype={"Staff ID": str, "Employee ID": str})


class Ledger:
    """Expected values derived from the uploaded files, in upload order."""

    def __init__(self, directory):
        self.wages = read_office_csv(directory / "start/staff.csv").set_index("Staff ID")["Wage"]
        self.sample = read_office_csv(directory / "start/sample.csv").query("Round == 'Q3'").set_index("Serial")
        self.uploaded_paths, self.selected_case_ids = [], []

    def _read_uploaded_rows(self, file_prefix):
        return pd.concat(
            [read_office_csv(path) for path in self.uploaded_paths if path.name.startswith(file_prefix)],
            ignore_index=True,
        )

    @property
    def visits(self):
        rows = self._read_uploaded_rows("visits")
        return rows.assign(code=rows["Result"].str[:2], at=pd.to_datetime(rows["When"], format="%m/%d/%Y %I:%M %p"))

    @property
    def payroll(self):
        rows = self._read_uploaded_rows("payroll").drop_duplicates(["Employee ID", "Work date"], keep="last")
        return rows.assign(
            week=(pd.to_datetime(rows["Work date"], format="%m/%d/%Y") - WAVE_START_DATE).dt.days // 7 + 1
        )

    @property
    def responses(self):
        return self._read_uploaded_rows("answers").set_index("Serial")

    @property
    def respondent_ids(self):
        return self._find_cases_with_codes(RESPONDENT_CODES)

    @property
    def open_case_ids(self):
        last_codes = self.visits.sort_values("at").groupby("Serial")["code"].last()
        return set(self.sample.index) - set(last_codes.index[~last_codes.isin(OPEN_CODES)])

    def _find_cases_with_codes(self, codes):
        visits = self.visits
        return set(visits["Serial"][visits["code"].isin(codes)])

    def record_subsample(self, case_ids):
        self.selected_case_ids = list(case_ids)
        self.prepaid_count = len(set(case_ids) & self._find_cases_with_codes([SCREENED_CODE]))

    def compute_spending(self, in_phase_two=False):
        payroll = self.payroll
        pay = (payroll["Hrs"] * payroll["Employee ID"].map(self.wages)).sum() * (1 + OVERHEAD_RATE)
        mailing_costs = (
            MAILING_COST * len(self.selected_case_ids) + PREPAID_INCENTIVE * self.prepaid_count if in_phase_two else 0
        )
        return (
            FIXED_COSTS
            + pay
            + payroll["Mileage paid"].sum()
            + INTERVIEW_INCENTIVE * len(self.respondent_ids)
            + mailing_costs
        )
