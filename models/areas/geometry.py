"""Converts GeoJSON boundaries to SVG paths, so that a map needs no tile server."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from fieldcast.models.areas.labels import build_label_matcher, format_label_list
from fieldcast.models.errors import InsufficientDataError

VIEWBOX_SIZE, MARGIN = 1000, 4
MAX_REGION_DEGREES = 200
"""Longitude span above which the map uses a world projection."""
MAX_COORDINATE = 1e12

type Polygon = list[np.ndarray]
"""The exterior ring followed by any holes, each of shape (point, 2)."""


@dataclass(frozen=True)
class MapGeometry:
    """SVG path data within the viewBox `0 0 width height`, stored as JSON. Holes render under either fill rule."""

    paths: dict[str, str]
    unmatched: list[str]
    """Paths of the features that match no area."""
    missing: list[str]
    """Areas that match no feature."""
    repeated: list[str]
    """Areas that match several features."""
    key: str
    """The feature property that holds the area names."""
    width: int
    height: int


def build_map_geometry(geojson: Any, areas: Sequence[str], key: str | None = None) -> MapGeometry:
    """Project the features and match them to `areas` by property `key`; by default the one that matches most areas."""
    features = _parse_features(geojson)
    feature_count = len(features)
    shapes = [_parse_polygons(feature.get("geometry"), number) for number, feature in enumerate(features, 1)]
    features = [feature for feature, shape in zip(features, shapes, strict=True) if shape]
    shapes = [shape for shape in shapes if shape]
    if not shapes:
        raise InsufficientDataError(
            f"None of the map's {feature_count:,} features is a polygon. It needs the areas' boundaries, not points "
            "or lines.",
            reason="no-polygons",
        )
    key, area_by_feature = _match_features_to_areas(_collect_property_labels(features), areas, key)

    rings = _project_rings([ring for shape in shapes for polygon in shape for ring in polygon])
    points = np.concatenate(rings)
    top_left, extent = np.array([points[:, 0].min(), points[:, 1].max()]), np.ptp(points, axis=0)
    if extent.min() < 1 / MAX_COORDINATE:
        raise InsufficientDataError(
            f"The map's shapes have a width of {extent[0]:g} and a height of {extent[1]:g}. Check its coordinates.",
            reason="degenerate-map",
        )
    scale = (VIEWBOX_SIZE - 2 * MARGIN) / extent.max()
    snapped_rings = (np.rint((ring - top_left) * [scale, -scale]).astype(int) + MARGIN for ring in rings)

    paths: dict[str, str] = {}
    unmatched = []
    for index, shape in enumerate(shapes):
        path = _format_svg_path([list(islice(snapped_rings, len(polygon))) for polygon in shape])
        if (area_name := area_by_feature.get(index)) is None:
            unmatched.append(path)
        else:
            paths[area_name] = paths.get(area_name, "") + path
    width, height = (int(side) + 2 * MARGIN for side in np.rint(extent * scale))
    repeated = [area for area, count in Counter(area_by_feature.values()).items() if count > 1]
    return MapGeometry(paths, unmatched, [area for area in areas if area not in paths], repeated, key, width, height)


def _parse_features(geojson: Any) -> list[dict[str, Any]]:
    geojson_type = geojson.get("type") if isinstance(geojson, dict) else None
    if geojson_type == "Topology":
        raise InsufficientDataError("The map is TopoJSON. Export it as GeoJSON.", reason="topojson-unsupported")
    if geojson_type == "Feature":
        return [geojson]
    features = geojson.get("features") if geojson_type == "FeatureCollection" else None
    if not isinstance(features, list) or not all(isinstance(feature, dict) for feature in features):
        raise InsufficientDataError(
            "The map is not a GeoJSON FeatureCollection with a list of features: its type is "
            f"{str(geojson_type or 'missing')[:60]}. Export it with one feature per area.",
            reason="not-feature-collection",
        )
    return features


def _parse_polygons(geometry: Any, feature_number: int) -> list[Polygon]:
    polygons, stack = [], [] if geometry is None else [geometry]
    try:
        while stack:
            part = stack.pop()
            if part["type"] == "GeometryCollection":
                stack += [member for member in part["geometries"] if member is not None]
            elif part["type"] in ("Polygon", "MultiPolygon"):
                coordinates = [part["coordinates"]] if part["type"] == "Polygon" else part["coordinates"]
                polygons += [
                    [_parse_ring(ring) for ring in polygon] for polygon in coordinates if polygon and polygon != [[]]
                ]
    except KeyError, TypeError, ValueError, OverflowError:
        raise InsufficientDataError(
            f"Feature {feature_number} of the map has an invalid geometry. A polygon's coordinates are a list of "
            "rings, and a ring is a list of [x, y] numbers.",
            reason="invalid-geometry",
        ) from None
    return polygons


def _parse_ring(positions: Any) -> np.ndarray:
    ring = np.array([position[:2] for position in positions], dtype=float)
    if ring.shape[1:] != (2,) or not (np.abs(ring) < MAX_COORDINATE).all():
        raise ValueError(f"A ring must be a list of [x, y] numbers below {MAX_COORDINATE:g}")
    return ring


def _collect_property_labels(features: list[dict[str, Any]]) -> dict[str, dict[int, str]]:
    """Return the text of each scalar property, by property name and then feature index."""
    labels: dict[str, dict[int, str]] = {}
    for index, feature in enumerate(features):
        properties = feature["properties"] if isinstance(feature.get("properties"), dict) else {}
        for name, value in [*properties.items(), ("feature id" if "id" in properties else "id", feature.get("id"))]:
            if isinstance(value, str | int | float) and not isinstance(value, bool):
                labels.setdefault(name, {})[index] = str(value)
    return labels


def _match_features_to_areas(
    labels: dict[str, dict[int, str]], areas: Sequence[str], key: str | None
) -> tuple[str, dict[int, str]]:
    """Return the name of the best matching property, and the area of each matched feature index."""
    if key is not None and key not in labels:
        raise InsufficientDataError(
            f"The map's shapes have no property {key}. They have: {format_label_list(labels) or 'none'}.",
            reason="unknown-map-property",
        )
    area_names = list(dict.fromkeys(areas))
    match_label = build_label_matcher(area_names)
    candidates = labels if key is None else {key: labels[key]}
    matches, scores = {}, {}
    for name, texts in candidates.items():
        codes = {index: match_label(text) for index, text in texts.items()}
        matches[name] = {index: area_names[code] for index, code in codes.items() if code >= 0}
        # Ties in the number of matched areas are broken by the number of exact matches.
        scores[name] = len(set(matches[name].values())), len(set(texts.values()).intersection(area_names))
    best_score = max(scores.values(), default=(0, 0))
    if not best_score[0]:
        examples = "; ".join(
            f"{name}: {format_label_list(dict.fromkeys(texts.values()), 3)}"
            for name, texts in islice(candidates.items(), 12)
        )
        raise InsufficientDataError(
            f"No shape on the map matches an area's name. The areas are {format_label_list(area_names, 5)}. The "
            f"shapes have {examples or 'no properties'}.",
            reason="no-matching-features",
        )
    best_key, *tied_keys = [name for name in candidates if scores[name] == best_score]
    if tied_keys := [name for name in tied_keys if matches[name] != matches[best_key]]:
        raise InsufficientDataError(
            f"The map's properties {format_label_list([best_key, *tied_keys], 10)} match the areas equally well, but "
            "assign them to different shapes. Specify the property that names the areas.",
            reason="ambiguous-map-property",
        )
    return best_key, matches[best_key]


def _project_rings(rings: list[np.ndarray]) -> list[np.ndarray]:
    """Apply an equal-area projection. Coordinates outside the range of degrees are treated as already projected."""
    if (np.abs(np.concatenate(rings)).max(axis=0) > [360.001, 90.001]).any():
        return rings
    longitudes = [_unwrap_longitudes(ring[:, 0]) for ring in rings]
    bounds = np.array([(ring.min(), ring.max()) for ring in longitudes])
    midpoints = bounds.mean(axis=1)
    shifts = -360 * np.floor((midpoints - _find_seam_longitude(bounds)) / 360)
    lengths = [len(ring) for ring in rings]
    longitude = np.radians(np.concatenate(longitudes) + shifts.repeat(lengths))
    latitude = np.radians(np.concatenate([ring[:, 1] for ring in rings]))
    if np.ptp(longitude) > np.radians(MAX_REGION_DEGREES) or np.ptp(latitude) > np.radians(120):
        # Wagner IV projection.
        longitude = longitude - (longitude.min() + longitude.max()) / 2
        grid = np.linspace(-np.pi / 3, np.pi / 3, 2001)
        angle = np.interp(np.sin(latitude) * (2 * np.pi / 3 + np.sqrt(3) / 2), 2 * grid + np.sin(2 * grid), grid)
        x, y = 0.8631 * longitude * np.cos(angle), 1.56548 * np.sin(angle)
    else:
        # Lambert azimuthal projection, centred on the median longitude so that outlying shapes do not rotate the map.
        longitude, centre = longitude - np.radians(np.median(midpoints + shifts)), (latitude.min() + latitude.max()) / 2
        cos_product = np.cos(latitude) * np.cos(longitude)
        scale = np.sqrt(2 / np.maximum(1 + np.sin(centre) * np.sin(latitude) + np.cos(centre) * cos_product, 1e-3))
        x = scale * np.cos(latitude) * np.sin(longitude)
        y = scale * (np.cos(centre) * np.sin(latitude) - np.sin(centre) * cos_product)
    return np.split(np.column_stack([x, y]), np.cumsum(lengths)[:-1])


def _unwrap_longitudes(longitudes: np.ndarray) -> np.ndarray:
    """Remove the discontinuity at the antimeridian, unless the ring encircles the globe."""
    if np.ptp(longitudes) <= 180:
        return longitudes
    unwrapped = np.unwrap(longitudes, period=360)
    return unwrapped if abs(unwrapped[-1] - unwrapped[0]) < 180 and np.ptp(unwrapped) > 0 else longitudes


def _find_seam_longitude(bounds: np.ndarray) -> float:
    """Return the middle of the widest longitude band that no ring touches, given each ring's (west, east) bounds."""
    is_covered = np.zeros(360, dtype=bool)
    for west, east in np.unique(np.floor(bounds).astype(int), axis=0):
        is_covered[np.arange(west, east + 1) % 360] = True
    degrees = np.flatnonzero(is_covered)
    gaps = np.diff(degrees, append=degrees[0] + 360)
    return float(degrees[gaps.argmax()] + (gaps.max() + 1) / 2) if gaps.max() > 30 else -180.0


def _format_svg_path(polygons: list[Polygon]) -> str:
    """Format polygons with integer coordinates as path data. A shape too small to render becomes a dot."""
    parts = []
    for outer, *holes in polygons:
        if outline := _format_ring_path(outer, clockwise=True):
            parts += [outline, *(_format_ring_path(hole, clockwise=False) for hole in holes)]
    x, y = polygons[0][0][0]
    return "".join(parts) or f"M{x} {y - 2}l2 2-2 2-2-2z"


def _format_ring_path(ring: np.ndarray, clockwise: bool) -> str:
    """Format the ring's corners as relative moves; empty if rounding reduced its area to zero."""
    steps = np.diff(ring, axis=0, append=ring[:1])
    signed_area = (ring[:, 0] * steps[:, 1] - ring[:, 1] * steps[:, 0]).sum()
    if not signed_area:
        return ""
    is_nonzero = steps.any(axis=1)
    ring, steps = ring[is_nonzero], steps[is_nonzero]
    previous = np.roll(steps, 1, axis=0)
    is_corner = previous[:, 0] * steps[:, 1] != previous[:, 1] * steps[:, 0]
    corners = ring[is_corner] if (signed_area > 0) == clockwise else ring[is_corner][::-1]
    offsets = " ".join(map(str, np.diff(corners, axis=0).ravel().tolist())).replace(" -", "-")
    return f"M{corners[0, 0]} {corners[0, 1]}l{offsets}z"
