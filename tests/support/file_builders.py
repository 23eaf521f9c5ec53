"""In-memory zip archives and xlsx workbooks for import tests."""

from datetime import date, datetime, time, timedelta
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from xlsxwriter import Workbook


def build_zip(members):
    with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(**worksheets):
    with Workbook(buffer := BytesIO()) as workbook:
        number_formats = {date: "dd/mm/yyyy", datetime: "dd/mm/yyyy hh:mm", time: "hh:mm", timedelta: "[h]:mm"}
        for name, rows in worksheets.items():
            worksheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                for column_index, cell in enumerate(row):
                    worksheet.write(
                        row_index,
                        column_index,
                        cell,
                        workbook.add_format({"num_format": number_formats.get(type(cell), "General")}),
                    )
    return buffer.getvalue()
