"""Conversion of GeoJSON to SVG paths, and matching of features to areas."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from fieldcast.models.areas.geometry import MapGeometry, build_map_geometry
from fieldcast.models.errors import InsufficientDataError
from tests.support.errors import raises_reason


def build_box(west, south, east, north, points=2):
    corners = np.array([(west, south), (east, south), (east, north), (west, north), (west, south)])
    return np.concatenate([np.linspace(corners[side], corners[side + 1], points) for side in range(4)]).tolist()


def build_feature(*rings, **properties):
    return {"type": "Feature", "properties": properties, "geometry": {"type": "Polygon", "coordinates": list(rings)}}


def build_collection(*features):
    return {"type": "FeatureCollection", "features": list(features)}


def build_box_row(*properties):
    return build_collection(
        *(build_feature(build_box(index, 40, index + 1, 41), **values) for index, values in enumerate(properties))
    )


def parse_rings(path):
    numbers = [np.array(re.findall(r"-?\d+", part), dtype=int) for part in path.split("z")[:-1]]
    return [offsets.reshape(-1, 2).cumsum(axis=0) for offsets in numbers]


def compute_path_area(path):
    """Return the area filled under the nonzero rule."""
    return sum((x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2 for x, y in (ring.T for ring in parse_rings(path)))


def test_projected_coordinates_preserve_shape_and_orientation():
    south, north = build_box(5e5, 4e6, 7e5, 4.05e6, points=50), build_box(5e5, 4.05e6, 6e5, 4.1e6)
    geometry = build_map_geometry(
        build_collection(build_feature(south, name="S"), build_feature(north, name="N")), ["N", "S"]
    )
    assert (geometry.width, geometry.height) == (1000, 504)
    assert sorted(parse_rings(geometry.paths["N"])[0].tolist()) == [[4, 4], [4, 252], [500, 4], [500, 252]]
    assert len(parse_rings(geometry.paths["S"])[0]) == 4
    assert TypeAdapter(MapGeometry).validate_json(TypeAdapter(MapGeometry).dump_json(geometry)) == geometry


@pytest.mark.parametrize(
    "extra_features", [[], [build_feature(build_box(-180, -90, 180, -70, 50))]], ids=["region", "world"]
)
def test_projection_preserves_area_ratios(extra_features):
    shapes = build_collection(
        build_feature(build_box(0, 0, 30, 20, 50), n="low"),
        build_feature(build_box(0, 50, 30, 70, 50), n="high"),
        *extra_features,
    )
    paths = build_map_geometry(shapes, ["low", "high"]).paths
    sine = np.sin(np.radians([20, 50, 70]))
    assert compute_path_area(paths["high"]) / compute_path_area(paths["low"]) == pytest.approx(
        (sine[2] - sine[1]) / sine[0], rel=0.03
    )


def test_geometry_is_invariant_across_antimeridian():
    def build_shifted(shift):
        boxes = [
            np.add(build_box(*bounds), [shift, 0]) for bounds in [(-8, 51, -4, 53), (-3, 51, 3, 54), (10, 55, 40, 70)]
        ]
        wrapped = [np.column_stack([(ring[:, 0] + 180) % 360 - 180, ring[:, 1]]).tolist() for ring in boxes]
        return build_map_geometry(
            build_collection(*(build_feature(ring, n=name) for ring, name in zip(wrapped, "abc", strict=True))), "abc"
        )

    assert build_shifted(180) == build_shifted(0)


def test_geometry_handles_holes_multipart_shapes_and_z_coordinates():
    with_hole = build_feature(build_box(1000, 0, 1400, 400), build_box(1100, 100, 1300, 300), n="ring")
    island = [[*point, 12.5] for point in build_box(1100, 100, 1200, 200)[::-1]]
    members = [{"type": "Point", "coordinates": [0, 0]}, {"type": "MultiPolygon", "coordinates": [[island]]}]
    nested = {"properties": {"n": "isles"}, "geometry": {"type": "GeometryCollection", "geometries": members}}
    empty = {"properties": {"n": "void"}, "geometry": None}
    speck = build_feature(build_box(1250, 250, 1250.01, 250.01), n="speck")
    other = build_feature(build_box(1200, 100, 1300, 200), n="other")
    shapes = build_collection(
        with_hole, nested, build_feature(build_box(1100, 200, 1200, 300), n="isles"), empty, speck, other
    )
    geometry = build_map_geometry(shapes, ["ring", "isles", "void", "speck", "absent"])
    unit = 248**2
    assert [
        compute_path_area(geometry.paths["ring"]),
        compute_path_area(geometry.paths["isles"]),
        compute_path_area(*geometry.unmatched),
    ] == [
        12 * unit,
        2 * unit,
        unit,
    ]
    assert compute_path_area(geometry.paths["speck"]) > 0
    assert geometry.missing == ["void", "absent"]


def test_key_defaults_to_property_matching_most_areas():
    shapes = build_box_row({"state": 6, "code": 6001.0}, {"state": 6, "code": " 6003"}, {"state": 6, "code": "6005"})
    geometry = build_map_geometry(shapes, ["06001", "06003", "06"])
    assert (geometry.key, list(geometry.paths), geometry.missing) == ("code", ["06001", "06003"], ["06"])
    assert list(build_map_geometry(shapes, ["06001", "06003", "06"], key="state").paths) == ["06"]
    assert build_map_geometry({**build_feature(build_box(0, 0, 1, 1)), "id": "KENT"}, ["Kent"]).key == "id"


def test_labels_differing_by_leading_zeros_stay_distinct():
    geometry = build_map_geometry(build_box_row({"n": "01"}, {"n": "1"}, {"n": "001"}), ["1", "01"])
    assert (list(geometry.paths), len(geometry.unmatched)) == (["01", "1"], 1)


@pytest.mark.parametrize(
    ("shapes", "key", "reason", "expected_values"),
    [
        (build_box_row({"name": "Kent"}), None, "no-matching-features", ["1, 2", "name: Kent"]),
        (build_box_row({"name": "Kent"}), "code", "unknown-map-property", ["code", "name"]),
        (
            build_box_row({"serial": 1, "code": 2}, {"serial": 2, "code": 1}),
            None,
            "ambiguous-map-property",
            ["serial, code"],
        ),
        ({"type": "Topology"}, None, "topojson-unsupported", []),
        ([], None, "not-feature-collection", []),
        (build_collection({"geometry": {"type": "Point", "coordinates": [0, 0]}}), None, "no-polygons", []),
        (
            build_collection(build_feature(build_box(0, 0, 1, 1)), build_feature([0, 0], [1, 1])),
            None,
            "invalid-geometry",
            ["Feature 2"],
        ),
        (build_collection(build_feature([[0, 0], [1, None], [1, 1]])), None, "invalid-geometry", ["Feature 1"]),
        (build_collection(build_feature(build_box(1, 1, 1, 1), n=1)), None, "degenerate-map", []),
    ],
)
def test_invalid_geojson_is_rejected(shapes, key, reason, expected_values):
    with raises_reason(InsufficientDataError, reason) as error:
        build_map_geometry(shapes, ["1", "2"], key)
    assert [value for value in expected_values if value not in str(error.value)] == []


ARBITRARY_JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=2), st.lists, max_leaves=8)
RINGS = st.lists(st.lists(st.tuples(st.integers(-200, 200), st.integers(-95, 95)), max_size=6), max_size=3)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(ARBITRARY_JSON | RINGS, st.sampled_from(["Polygon", "MultiPolygon", "GeometryCollection"]))
def test_arbitrary_geometry_fits_viewbox_or_is_rejected(content, geometry_type):
    geometry = {"type": geometry_type, "coordinates": content, "geometries": content}
    try:
        result = build_map_geometry(build_collection({"id": "a", "properties": content, "geometry": geometry}), ["a"])
    except InsufficientDataError:
        return
    points = np.concatenate(parse_rings(result.paths["a"]))
    assert (points >= 0).all() and (points <= [result.width, result.height]).all()
