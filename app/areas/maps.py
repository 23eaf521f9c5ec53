"""Choropleth maps of area estimates, as SVG, from uploaded boundaries."""

import json
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, BinaryIO

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.areas.report_tables import build_value_column
from fieldcast.app.areas.tables import AreaEstimateRow
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.imports.limits import LIMITS, enforce_limit
from fieldcast.models.areas.results import AreaEstimate, AreaReport

if TYPE_CHECKING:
    from fieldcast.models.areas.geometry import MapGeometry

# A sequential palette of one hue, which keeps its order in greyscale and under colour blindness.
SHADES = ("#d9e9f6", "#a3c9e6", "#62a3d2", "#2874b2", "#0b4379")


@dataclass(frozen=True)
class MapShape:
    """One area's SVG path, fill colour and tooltip."""

    path: str
    shade: str
    caption: str
    unreliable: bool


@dataclass(frozen=True)
class Choropleth:
    """Everything that the map template renders."""

    geometry: MapGeometry
    shapes: list[MapShape]
    legend: list[tuple[str, str]]
    title: str


def read_map_geometry(name: str, file: BinaryIO, report: AreaReport, key: str | None) -> MapGeometry:
    from fieldcast.models.areas.geometry import build_map_geometry

    content = file.read(LIMITS["bytes in a map"] + 1)
    enforce_limit("bytes in a map", len(content), name)
    try:
        geojson = json.loads(content)
    except ValueError, RecursionError:
        raise InvalidInputError(
            f"{name} is not GeoJSON. Export the boundaries as GeoJSON, in UTF-8.", reason="invalid-geojson"
        ) from None
    return build_map_geometry(geojson, list(dict.fromkeys(area.area for area in report.areas)), key or None)


def save_map_geometry(
    row: AreaEstimateRow, name: str, file: BinaryIO, report: AreaReport, key: str | None
) -> MapGeometry:
    geometry = read_map_geometry(name, file, report, key)
    row.outlines = asdict(geometry)
    return geometry


def load_map_geometry(session: Session, row: AreaEstimateRow) -> MapGeometry | None:
    """Return the row's geometry, or else the latest one uploaded for the same area column and population table."""
    from fieldcast.models.areas.geometry import MapGeometry

    fields = row.outlines
    if fields is None and (row.population_id or row.wave):
        query = select(AreaEstimateRow.outlines).filter_by(survey_id=row.survey_id, population_id=row.population_id)
        query = query.where(AreaEstimateRow.options["area"].as_string() == row.options["area"])
        latest_first = query.where(AreaEstimateRow.outlines.is_not(None)).order_by(AreaEstimateRow.id.desc())
        fields = session.scalar(latest_first.limit(1))
    return MapGeometry(**fields) if fields else None


def build_choropleth(geometry: MapGeometry, report: AreaReport, areas: list[AreaEstimate]) -> Choropleth:
    """Shade `areas` in equal intervals over the range of all periods, so that periods are comparable."""
    column, means = build_value_column(report), [area.estimate.mean for area in report.areas]
    minimum, step = min(means), (max(means) - min(means)) / len(SHADES)
    shapes = [
        MapShape(
            geometry.paths[area.area],
            SHADES[min(int((area.estimate.mean - minimum) / (step or 1)), len(SHADES) - 1)],
            ". ".join([f"{area.area}: {column.format_with_interval(area.estimate, '')}", *area.flags]),
            area.unreliable,
        )
        for area in areas
        if area.area in geometry.paths
    ]
    edges = [column.format_value(minimum + step * index, "") for index in range(len(SHADES) + 1)]
    legend = [(shade, f"{edges[index]} to {edges[index + 1]}") for index, shade in enumerate(SHADES)]
    return Choropleth(geometry, shapes, legend, f"A map of {report.outcome} by area")


def render_map_svg(choropleth: Choropleth) -> str:
    """Render a standalone SVG document, including the legend."""
    from fieldcast.app.web.rendering import get_template_environment

    return get_template_environment().get_template("areas/map.svg").render(choropleth=choropleth, is_standalone=True)
