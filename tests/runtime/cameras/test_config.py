import stat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from runtime.server.harness import png

from cil.runtime.answers.region import Region
from cil.runtime.cameras.config import read_camera_view, read_site
from cil.runtime.cameras.saving import save_layout
from cil.runtime.cameras.site import plan_site
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import Layout, Line, Zone

SITE = """\
# The yard
cameras:
  door:
    source: a.png   # for now
    roi: [0, 0, 64, 40]
    zones:
      on:
        points: [[0, 0], [30, 0], [30, 40.5]]
        classes: [no, 007]
    # more to come
    look_every: 5

  # Not plugged in yet
  2:
    source: 977
    tile: 32x16
    lines:
      gate: [[10, 0], [10, 48]]
mqtt:
  host: 127.0.0.1
  username: cil
  password: 0123
"""
TRIANGLE = ((0.0, 0.0), (9.0, 0.0), (9.0, 9.5))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.png").write_bytes(png(np.zeros((48, 64, 3), np.uint8)))
    (tmp_path / "site.yaml").write_text(SITE)
    return tmp_path / "site.yaml"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_words_stay_as_typed_however_the_file_is_saved(path, encoding, newline):
    path.write_bytes(SITE.replace("\n", newline).encode(encoding))
    site = read_site(path)
    door, second = site.cameras
    assert (door.name, door.source.name, door.look_every) == ("door", str(path.with_name("a.png")), 5)
    assert (door.view.region, second.view.region) == (Region((0, 0, 64, 40)), Region(None, (32, 16)))
    assert door.view.layout.zones == (Zone(name="on", points=((0, 0), (30, 0), (30, 40.5)), classes=("no", "007")),)
    assert (second.name, second.view.layout.lines) == ("2", (Line(name="gate", points=((10, 0), (10, 48))),))
    assert (site.broker.password, site.broker.port) == ("0123", 1883)


def test_settings_can_be_shared_and_secrets_kept_in_the_environment(path, monkeypatch):
    monkeypatch.setenv("SECRET", "a: #b")
    text = SITE.replace("  door:", "  door: &door").replace("    source: 977", "    <<: *door")
    path.write_text(text.replace("0123", "${SECRET}"))
    site = read_site(path)
    assert (site.cameras[1].view.region, site.broker.password) == (Region((0, 0, 64, 40), (32, 16)), "a: #b")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("    roi:", "    rio:", 5, "no setting 'rio'.*roi"),
        ("    roi:", "\troi:", 5, "not YAML"),
        ("roi: [", "roi:\xa0[", 5, "no-break space"),
        ("64, 40]", "64, 40", 5, "not YAML"),
        ("64, 40]", "65, 40]", 5, "outside a frame of 64x48"),
        ("64, 40]", "64]", 5, "roi 0,0,64 is not a rectangle"),
        ("a.png", "rstp://admin:hunter2@127.0.0.1", 4, "not a file"),
        ("a.png", "${CIL_NO_SUCH_VARIABLE}", 4, "no variable CIL_NO_SUCH_VARIABLE"),
        ("    source: 977\n", "", 14, "needs a line `source"),
        ("  2:", "  door:", 14, "door is on line 3 already"),
        ("  2:", "  '':", 14, "1 to 100 characters"),
        ("      on:", "      - on:", 6, "no dash"),
        (", [30, 40.5]]", "]", 8, "three or more points"),
        ("[30, 40.5]", "[60, 0]", 8, "not on one line"),
        ("[30, 0], [30, 40.5]", "[1, 0], [1, 0.5]", 8, "in pixels"),
        ("[30, 40.5]", "[30, .nan]", 8, "must be a number"),
        ("[[10, 0], [10, 48]]", "[10, 0, 10, 48]", 18, "pairs of x and y"),
        ("[10, 48]", "[10, 0]", 18, "two different points"),
        ("classes: [no, 007]", "anchor: top", 9, "bottom, centre"),
        ("[10, 48]]", "[10, 48]]\n      anchor: centre", 19, "anchor belongs inside a shape"),
        ("look_every: 5", "look_every: -1", 11, "number from 0"),
        ("32x16", "3", 16, "tile 3 is not a tile size"),
        ("127.0.0.1", "mqtt://cil:hunter2@127.0.0.1", 20, "name or an address alone"),
        ("  username: cil\n", "", 21, "needs a line `username"),
        ("username: cil", "username: cil\n  port: 1.5", 22, "whole number"),
        ("username: cil", "username: cil\n  topic: a/#", 22, r"without \+ or #"),
        ("username: cil", "username: cil\n  ca_file: a.png", 22, "no certificate"),
        ("0123", "*hunter2", 22, "not YAML"),
        ("0123", "!secret hunter2", 22, "plain text"),
        ("0123", "'hunter2", 22, "not YAML"),
        ("0123", "hunter2\x01", 22, "control character"),
        ("password: 0123", "password:hunter2", 22, "not YAML"),
        ("mqtt:", "modbus: 70000\nmqtt:", 19, "whole number from 0 to 65,535"),
        ("mqtt:", "shifts:\n  day: 6:10\nmqtt:", 20, "quarter of an hour"),
        ("mqtt:", "shifts:\n  day: 6:00\n  night: 06:00\nmqtt:", 21, "Another shift begins at 06:00"),
        ("tile: 32x16", "size: large", 16, "size"),
        ("look_every: 5", "fps: 5", 4, "fps"),
        ("mqtt:", "mqt:", 19, "write: mqtt"),
    ],
)
def test_a_mistake_names_its_line_and_no_password(path, old, new, line, cause):
    assert SITE.count(old) == 1
    path.write_text(SITE.replace(old, new))
    with pytest.raises(CilError, match=f"site.yaml, line {line}: .*{cause}") as mistake:
        read_site(path)
    assert "hunter2" not in str(mistake.value)


def test_a_recording_that_is_away_stops_no_other_camera(path):
    path.with_name("a.png").unlink()
    assert [camera.name for camera in read_site(path).cameras] == ["door", "2"]


def test_one_cameras_view_is_read_without_its_source(path):
    path.with_name("a.png").unlink()
    assert read_camera_view(path, "door").layout.zones[0].name == "on"
    with pytest.raises(CilError, match=r"several cameras\. Choose one of: door, 2"):
        read_camera_view(path)


def test_flags_that_contradict_each_other_are_refused(path, tmp_path):
    image, model = str(path.with_name("a.png")), tmp_path / "model"
    refusals = {
        "Leave out --source": (model, image, path, None),
        "in the model folder": (tmp_path, None, path, None),
        "needs a camera": (model, None, None, path),
        "lists cameras": (model, image, None, path),
        "no folder": (model, image, None, tmp_path / "missing" / "zones.yaml"),
    }
    for cause, flags in refusals.items():
        with pytest.raises(CilError, match=cause):
            plan_site(*flags, Region(), 0)


def test_each_model_and_source_has_records_of_its_own(path, tmp_path, monkeypatch):
    def folder(model="model", source="rtsp://admin:a@127.0.0.1/one", **flags):
        return plan_site(tmp_path / model, source, **flags).records

    monkeypatch.chdir(tmp_path)
    others = [folder("other"), folder(source="rtsp://admin:a@127.0.0.1/two"), folder(source=None, cameras=path)]
    assert len({folder(), folder(source="a.png"), *others}) == 5
    assert folder(source="rtsp://admin:b@127.0.0.1/one") == folder()
    assert folder(source=str(tmp_path / "a.png")) == folder(source="./a.png")
    with pytest.raises(CilError, match="in the model folder"):
        folder(records=tmp_path / "model" / "records")


def test_flags_and_the_file_set_modbus_shifts_and_reuse(path, tmp_path):
    path.write_text(SITE + "modbus:\n  port: 502\nshifts:\n  day: 7:30\n  night: '19:30'\n")
    site = plan_site(tmp_path / "model", cameras=path, look_every=3)
    assert (site.modbus_port, [camera.look_every for camera in site.cameras]) == (502, [5, 3])
    assert {name: str(start) for name, start in site.shifts.items()} == {"day": "07:30:00", "night": "19:30:00"}
    site = plan_site(tmp_path / "model", cameras=path, reuse=False, modbus=5020)
    assert (site.modbus_port, [camera.look_every for camera in site.cameras]) == (5020, [0, 0])


def test_saving_changes_only_that_cameras_shapes(path):
    path.chmod(0o640)
    link = path.with_name("link.yaml")
    link.symlink_to(path)
    layout = Layout(zones=(Zone(name="mat", points=TRIANGLE),), lines=(Line(name="a", points=TRIANGLE[:2]),))
    save_layout(link, "door", layout)
    zone = "      on:\n        points: [[0, 0], [30, 0], [30, 40.5]]\n        classes: [no, 007]\n"
    expected = SITE.replace(zone, "      mat:\n        points: [[0, 0], [9, 0], [9, 9.5]]\n").replace(
        "look_every: 5\n", "look_every: 5\n    lines:\n      a:\n        points: [[0, 0], [9, 0]]\n"
    )
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (expected, 0o640, True)
    save_layout(path, "door", Layout())
    assert read_camera_view(path, "door").layout == Layout() and "# more to come" in path.read_text()


@given(st.text(st.characters(categories=("L", "N", "P", "S", "Zs")), min_size=1).filter(str.strip))
def test_any_name_survives_saving(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("zones") / "zones.yaml"
    zone = Zone(name=name.strip(), points=TRIANGLE, classes=(name, "null"), anchor="centre")
    for layout in (Layout(zones=(zone,)), Layout(zones=(replace(zone, name="null"), zone))):
        save_layout(path, "camera", layout)
        assert read_camera_view(path).layout == layout


@pytest.mark.parametrize(
    "text",
    [
        "cameras:\n  door: {source: a.png}\n",
        "cameras:\n  door: &door\n    source: a.png\n  other: *door\n",
    ],
)
def test_a_file_that_saving_would_harm_is_left_alone(path, text):
    path.write_text(text)
    with pytest.raises(CilError, match="line 2: The zones cannot be saved"):
        save_layout(path, "door", Layout(zones=(Zone(name="mat", points=TRIANGLE),)))
    assert path.read_text() == text
